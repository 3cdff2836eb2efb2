#include "runtime/process/host.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "common/environment.h"
#include "common/file.h"
#include "import/import.h"
#include "os/runtime_dir.h"
#include "os/self.h"

namespace kume::runtime {
namespace {

namespace fs = std::filesystem;

std::string unique_name(const std::string& config) {
  return fs::path(config).stem().string() + "-" + os::instance_name(config);
}

// The variable is ours unless we merely descend from some other unit's process.
std::string_view systemd_state_dir() {
  const uint64_t self = ::getpid();
  if (whole_number(environment("SYSTEMD_EXEC_PID")).value_or(self) != self) return "";
  return environment("STATE_DIRECTORY").substr(0, environment("STATE_DIRECTORY").find(':'));
}

// The file that tells commands run outside the unit where systemd put the state.
std::string state_dir_pointer(const std::string& config) {
  const auto root = os::runtime_root();
  return root ? *root + "/" + os::instance_name(config) + ".state" : "";
}

std::string default_state_dir(const std::string& config) {
  if (!systemd_state_dir().empty()) return std::string(systemd_state_dir());
  if (auto pointed_to = read_file(state_dir_pointer(config))) return *std::move(pointed_to);
  std::string base(environment("XDG_STATE_HOME"));
  if (!base.starts_with('/')) {
    const auto account = environment("HOME").starts_with('/')
                             ? os::Account{.home = std::string(environment("HOME"))}
                             : os::find_account("", "");
    base = (account ? account->home : "") + "/.local/state";
  }
  return fs::path(base + "/kume/" + unique_name(config)).lexically_normal();
}

bool can_reach(const os::Account& account, fs::path dir) {
  for (; dir.has_relative_path(); dir = dir.parent_path()) {
    struct stat status{};
    if (::stat(dir.c_str(), &status) != 0) continue;
    const bool in_group = std::ranges::count(account.groups, status.st_gid) > 0;
    const mode_t needed = status.st_uid == account.uid ? S_IXUSR : in_group ? S_IXGRP : S_IXOTH;
    if (account.uid != 0 && (status.st_mode & needed) == 0) return false;
  }
  return true;
}

}  // namespace

config::Host describe_host(const std::string& config) {
  config::Host host{.environment = os::own_environment(),
                    .bin_dir = fs::path(os::own_program()).parent_path(),
                    .state_dir = default_state_dir(config),
                    .cpus = os::usable_cpus(),
                    .is_init = ::getpid() == 1};
  if (importer::is_procfile(config)) host.translate = importer::procfile_yaml;
  // These describe our own descriptors and process.
  for (const char* name :
       {"JOURNAL_STREAM", "SYSTEMD_EXEC_PID", "NODE_CHANNEL_FD", "KUME_PEERS", "KUME_PEER"})
    host.environment.erase(name);
  return host;
}

Result<std::string> make_state_dir(config::Host& host, config::Config& config) {
  auto made = make_directories(config.state_dir, 0711);
  if (made && ::access(config.state_dir.c_str(), W_OK) != 0)
    made = errno_error("cannot write to {}", config.state_dir);
  if (made && !systemd_state_dir().empty())
    (void)replace_file(state_dir_pointer(config.path), systemd_state_dir(), 0600);
  if (made) return std::string();
  if (config.state_dir != host.state_dir || (!host.is_init && made.error().code != EROFS)) {
    return error("{}; set `state_dir` to a directory that this user can write", made.error().message);
  }
  host.state_dir = KUME_TRY(os::runtime_root()) + "/" + unique_name(config.path);
  KUME_TRY(make_directories(host.state_dir, 0711));
  config = KUME_TRY(config::load(config.path, host));
  return fmt::format("{}; using {}, which does not outlast this machine or container", made.error().message,
                     host.state_dir);
}

Result<std::string> make_service_dir(const HostInfo& host, const std::string& service,
                                     const std::optional<os::Account>& account) {
  std::string parent = host.state_dir + "/services";
  std::error_code ignored;
  // Root's own state home is usually closed to every other user.
  if (account && host.state_dir == host.host.state_dir && !fs::exists(parent + "/" + service, ignored)) {
    const std::string shared = "/var/lib/kume-" + unique_name(host.runtime_dir.config);
    if (!can_reach(*account, parent) || fs::exists(shared + "/" + service, ignored)) parent = shared;
  }
  const std::string path = parent + "/" + service;
  KUME_TRY(make_directories(parent, 0711));
  KUME_TRY(make_directories(path, 0700));

  const Fd dir(::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  struct stat status{};
  if (!dir || ::fstat(dir.get(), &status) != 0) return errno_error("cannot open the directory {}", path);
  if (!account || account->uid == 0 || status.st_uid == account->uid) return path;
  ::unlinkat(dir.get(), ".tmp", AT_REMOVEDIR);  // a sandbox's, which holds no data if it is empty
  if (fs::is_symlink(path, ignored) || !fs::is_empty(path, ignored)) {
    return error("{0} holds the data of uid {1}; hand it over first: chown -R {2}: {0}/", path, status.st_uid,
                 account->name);
  }
  if (::fchownat(dir.get(), "", account->uid, account->gid, AT_EMPTY_PATH) != 0) {
    return errno_error("cannot give {} to {}", path, account->name);
  }
  return path;
}

}  // namespace kume::runtime
