// What the library does when it is loaded.

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>

#include "preload/listeners.h"
#include "preload/next.h"
#include "preload/supervisor_link.h"

namespace kume::preload {
namespace {

// Tracks the listeners among the inherited descriptors, stopping at the first run of closed ones. It uses
// fstat, which the dynamic loader has just called too, so no inherited seccomp filter can forbid it.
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

// Most programs that know socket activation serve descriptor 3 as they would their own socket. uWSGI and
// MariaDB drop the sockets that their configuration files name.
bool misreads_activation() {
  const bool is_uwsgi = dlsym(RTLD_DEFAULT, "uwsgi_setup_systemd") != nullptr;
  dlerror();
  const std::string_view name = program_invocation_short_name;
  return is_uwsgi || name == "mariadbd" || name == "mysqld";
}

// A Go program may load the library, but binds without it, so descriptor 3 is its only way to the socket.
bool is_go_program() {
  const auto has_go_note = [](dl_phdr_info* program, size_t, void*) {
    for (const auto& segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
      constexpr std::string_view kOwnerAndType{"\4\0\0\0Go\0\0", 8};
      const auto* notes = reinterpret_cast<const char*>(program->dlpi_addr + segment.p_vaddr);
      if (segment.p_type == PT_NOTE &&
          memmem(notes, segment.p_filesz, kOwnerAndType.data(), kOwnerAndType.size()) != nullptr)
        return 1;
    }
    return -1;  // only the first object is the program
  };
  return dl_iterate_phdr(has_go_note, nullptr) == 1;
}

// The variables of socket activation are for the worker's main process. Its descendants should ignore them,
// but some fail on them instead.
void filter_activation_variables() {
  const char* text = std::getenv("LISTEN_PID");
  if (text == nullptr) return;
  pid_t meant = 0;
  std::from_chars(text, text + std::strlen(text), meant);
  // A wrapper may have set them anew, for sockets of its own.
  struct stat first;
  const bool is_meant =
      (holds_lent_socket || (fstat(3, &first) == 0 && S_ISSOCK(first.st_mode))) && meant == getpid();
  if (is_meant && holds_lent_socket) notify_supervisor(request_name::kLoaded);
  if (is_meant ? !misreads_activation() : is_go_program()) return;
  // Call libc's unsetenv: bash defines its own, which does nothing this early.
  for (const char* name : {"LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES"})
    NEXT_AS(decltype(&unsetenv), unsetenv)(name);
}

[[gnu::constructor]] void start() {
  const KeepErrno keep;
  find_all_next();
  if (!read_offers()) return;
  follow_forks(forget_waits);
  find_inherited_listeners();
  filter_activation_variables();
}

}  // namespace
}  // namespace kume::preload
