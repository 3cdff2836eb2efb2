// The calls that create a process without running fork handlers, or that install a seccomp filter.

#include <sys/prctl.h>

#include <cstdarg>

#include "preload/fd_table.h"
#include "preload/next.h"

namespace kume::preload {
namespace {

template <class Call, class... Arguments>
auto spawning(Call call, Arguments... arguments) {
  note_child(Memory::separate);
  return call(arguments...);
}

}  // namespace

using Spawn = int (*)(void*, const char*, const void*, const void*, char* const*, char* const*);

KUME_HOOK(int, posix_spawn, void* pid, const char* path, const void* actions, const void* attributes,
          char* const* arguments, char* const* environment) {
  return spawning(NEXT_AS(Spawn, posix_spawn), pid, path, actions, attributes, arguments, environment);
}

KUME_HOOK(int, posix_spawnp, void* pid, const char* file, const void* actions, const void* attributes,
          char* const* arguments, char* const* environment) {
  return spawning(NEXT_AS(Spawn, posix_spawnp), pid, file, actions, attributes, arguments, environment);
}

KUME_HOOK(int, system, const char* line) { return spawning(NEXT_AS(int (*)(const char*), system), line); }

KUME_HOOK(FILE*, popen, const char* line, const char* mode) {
  return spawning(NEXT_AS(FILE * (*)(const char*, const char*), popen), line, mode);
}

KUME_HOOK(int, clone, int (*run)(void*), void* stack, int flags, void* argument, ...) {
  va_list rest;
  va_start(rest, argument);
  void* const with[] = {va_arg(rest, void*), va_arg(rest, void*), va_arg(rest, void*)};
  va_end(rest);
  note_child(Memory::unknown);
  return NEXT_AS(decltype(&hook_clone), clone)(run, stack, flags, argument, with[0], with[1], with[2]);
}

#ifdef KUME_SEES_VFORK
// This must compile to a tail call: the child shares the stack, and returning through a frame of ours would
// corrupt it for the parent.
KUME_HOOK(pid_t, vfork) {
  note_child(Memory::unknown);
  return NEXT_AS(pid_t(*)(), vfork)();
}
#endif

KUME_HOOK(int, prctl, int option, ...) {
  va_list rest;
  va_start(rest, option);
  const long with[] = {va_arg(rest, long), va_arg(rest, long), va_arg(rest, long), va_arg(rest, long)};
  va_end(rest);
  if (option == PR_SET_SECCOMP) sandboxed = true;
  return NEXT_AS(decltype(&hook_prctl), prctl)(option, with[0], with[1], with[2], with[3]);
}

}  // namespace kume::preload
