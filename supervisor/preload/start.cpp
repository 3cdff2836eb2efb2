// What the library does when it is loaded.

#include <dlfcn.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>

#include "preload/lender.h"
#include "preload/listeners.h"
#include "preload/next.h"

namespace kume::preload {
namespace {

// Marks the listeners among the descriptors that follow each other closely. It asks as the dynamic loader has
// just done, so no sandbox that the process has inherited can object.
void find_inherited_listeners() {
  constexpr int kLongestGap = 4;
  for (int fd = 0, gap = 0; gap < kLongestGap; ++fd) {
    struct stat status;
    gap = fstat(fd, &status) == 0 ? 0 : gap + 1;
    const auto is_among = [&](auto list) {
      return std::ranges::count(list, status.st_ino, &Offer::inode) > 0;
    };
    if (gap == 0 && S_ISSOCK(status.st_mode) && (is_among(offers()) || is_among(private_offers())))
      identify_listener(fd);
  }
}

// Most programs that know socket activation serve descriptor 3 as they would their own socket. uWSGI drops
// its configured sockets, and speaks its own protocol there, so it must not be offered that way in.
bool misreads_activation() {
  const bool is_uwsgi = dlsym(RTLD_DEFAULT, "uwsgi_setup_systemd") != nullptr;
  dlerror();
  return is_uwsgi;
}

[[gnu::constructor]] void start() {
  const KeepErrno keep;
  find_all_next();
  if (!read_offers()) return;
  follow_forks(forget_waits);
  find_inherited_listeners();
  if (const char* text = holds_lent_socket ? std::getenv("LISTEN_PID") : nullptr) {
    pid_t main = 0;
    std::from_chars(text, text + std::strlen(text), main);
    if (main != getpid()) return;
    tell(verb::kLoaded);
    if (misreads_activation()) unsetenv("LISTEN_PID");
  }
}

}  // namespace
}  // namespace kume::preload
