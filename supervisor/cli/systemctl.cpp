#include "cli/systemctl.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/file.h"
#include "config/text.h"

namespace kume::cli {
namespace {

Result<std::string> run_tool(std::vector<std::string> words) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  const Fd output(::memfd_create("output", MFD_CLOEXEC));
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO})
    ::posix_spawn_file_actions_adddup2(&actions, output.get(), fd);
  pid_t pid = 0;
  errno = ::posix_spawnp(&pid, pointers[0], &actions, nullptr, pointers.data(), environ);
  const Result<> started = errno == 0 ? Result<>() : errno_error("cannot run {}", words[0]);
  ::posix_spawn_file_actions_destroy(&actions);
  if (!started) return started.error();
  int status = 0;
  ::waitpid(pid, &status, 0);
  const std::string said = KUME_TRY(read_file(fmt::format("/proc/self/fd/{}", output.get())));
  if (status != 0) return error("`{}` failed: {}", config::join(words, " "), config::trim(said));
  return std::string(config::trim(said));
}

}  // namespace

std::string systemctl_name() { return ::geteuid() == 0 ? "systemctl" : "systemctl --user"; }

Result<std::string> systemctl(std::vector<std::string> arguments) {
  if (::geteuid() != 0) {
    arguments.insert(arguments.begin(), "--user");
    ::setenv("XDG_RUNTIME_DIR", user_runtime_dir().c_str(), 1);  // `su` leaves it unset, or another user's
  }
  arguments.insert(arguments.begin(), "systemctl");
  return run_tool(std::move(arguments));
}

std::string unit_property(const std::string& unit, const std::string& property) {
  const Result<std::string> value = systemctl({"show", "--value", "--property", property, "--", unit});
  return value ? *value : "";
}

Result<bool> enable_lingering(const std::string& user) {
  if (path_exists("/var/lib/systemd/linger/" + user)) return false;
  KUME_TRY(run_tool({"loginctl", "enable-linger", user}));
  return true;
}

std::string user_runtime_dir() { return fmt::format("/run/user/{}", ::geteuid()); }

}  // namespace kume::cli
