#include "net/tls.h"

#include <dlfcn.h>

#include "os/self.h"

namespace kume::net {

Result<std::shared_ptr<const Tls>> load_tls(const std::string& cert, const std::string& key) {
  const std::string program = os::own_program();
  const std::string path = program.substr(0, program.rfind('/')) + "/../lib/kume/libkume_tls.so";
  void* module = ::dlopen(path.c_str(), RTLD_NOW);
  void* factory = module != nullptr ? ::dlsym(module, kTlsFactory) : nullptr;
  if (factory == nullptr) return error("cannot load the TLS module: {}", ::dlerror());
  std::string failure;
  std::shared_ptr<const Tls> tls(reinterpret_cast<TlsFactory*>(factory)(cert, key, failure));
  if (!tls) return Error{failure};
  return tls;
}

}  // namespace kume::net
