// The linker's --wrap sends here every call by which a parser can reach outside its input.
#include <fcntl.h>
#include <glob.h>
#include <netdb.h>

#include <cstdarg>

#include "common/file.h"
#include "targets.h"

namespace {

bool confined = false;

// A part that starts with a dot may be `..`, or a pattern that matches it.
bool allows(std::string_view path) {
  constexpr std::string_view kRoot = KUME_FUZZ_DIR "/files/";
  if (!confined) return true;
  errno = ENOENT;
  if (path.starts_with(kume::fuzz::scratch() + '/')) return path.find("/..") == path.npos;
  if (!path.starts_with(kRoot)) return false;
  path.remove_prefix(kRoot.size() - 1);
  return path == "/.env" || (path.find("/.") == path.npos && path.find('\\') == path.npos);
}

}  // namespace

extern "C" {

int __real_open(const char* path, int flags, ...);
int __real_access(const char* path, int mode);
int __real_glob(const char* pattern, int flags, int (*on_error)(const char*, int), glob_t* found);
int __real_getaddrinfo(const char* host, const char* port, const addrinfo* hints, addrinfo** found);

int __wrap_open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return allows(path) ? __real_open(path, flags, mode) : -1;
}

int __wrap_access(const char* path, int mode) { return allows(path) ? __real_access(path, mode) : -1; }

int __wrap_glob(const char* pattern, int flags, int (*on_error)(const char*, int), glob_t* found) {
  return allows(pattern) ? __real_glob(pattern, flags, on_error, found) : GLOB_NOMATCH;
}

int __wrap_getaddrinfo(const char* host, const char* port, const addrinfo* hints, addrinfo** found) {
  addrinfo numeric = *hints;
  numeric.ai_flags |= AI_NUMERICHOST;
  return __real_getaddrinfo(host, port, &numeric, found);
}
}

namespace kume::fuzz {

Confinement::Confinement() { confined = true; }
Confinement::~Confinement() { confined = false; }

void check_confinement() {
  const Confinement confinement;
  require(!!read_file(KUME_FUZZ_DIR "/files/app.env"), "files/ can be read");
  require(!read_file(KUME_FUZZ_DIR "/files/../CMakeLists.txt"), "nothing else can be read");
  require(config::matching_files(KUME_FUZZ_DIR "/files", ".*/*")->empty(), "nothing else can be listed");
  require(!read_file(scratch() + "/../.." KUME_FUZZ_DIR "/CMakeLists.txt"), "scratch has no way out");
  require(parse_address("127.0.0.1:1") && !parse_address("localhost:1"), "no name is looked up");
}

}  // namespace kume::fuzz
