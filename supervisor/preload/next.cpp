#include "preload/next.h"

#include <dlfcn.h>

namespace kume::preload {

void* find_next(Symbol symbol) {
#define KUME_NAME(name) #name,
  static constexpr const char* kNames[] = {KUME_REPLACED(KUME_NAME)};
#undef KUME_NAME
  const int index = static_cast<int>(symbol);
  return next_functions[index] = dlsym(RTLD_NEXT, kNames[index]);
}

void find_all_next() {
  for (int index = 0; index < static_cast<int>(Symbol::count); ++index) {
    if (next(static_cast<Symbol>(index)) == nullptr) dlerror();
  }
}

}  // namespace kume::preload
