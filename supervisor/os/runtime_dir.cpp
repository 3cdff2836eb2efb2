#include "os/runtime_dir.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>
#include <set>
#include <sstream>
#include <thread>
#include <vector>

#include "common/clock.h"
#include "common/environment.h"
#include "common/file.h"
#include "os/unix_socket.h"

namespace kume::os {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// /dev/shm is for containers whose root is read-only.
constexpr const char* kSharedParents[] = {"/tmp", "/dev/shm"};

std::vector<std::string> roots_of(uid_t user) {
  std::vector<std::string> roots;
  if (user == 0) roots.emplace_back("/run/kume");
  for (const char* parent : kSharedParents) roots.push_back(fmt::format("{}/kume-{}", parent, user));
  return roots;
}

// A real directory that nobody but `user` can change.
bool belongs_to(const std::string& dir, uid_t user) {
  struct stat status{};
  return ::lstat(dir.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == user &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

// Workers of other users must reach their files inside, but cannot list or lock the directory.
bool make_private(const std::string& dir) {
  ::mkdir(dir.c_str(), 0700);
  return belongs_to(dir, ::geteuid()) && ::chmod(dir.c_str(), 0711) == 0;
}

std::optional<RuntimeDir> runtime_dir_of(uid_t user, const std::string& config) {
  for (const std::string& root : roots_of(user)) {
    RuntimeDir runtime_dir{config, root + "/" + instance_name(config), user};
    if (belongs_to(root, user) && belongs_to(runtime_dir.path, user) &&
        presence(runtime_dir) != Presence::none)
      return runtime_dir;
  }
  return std::nullopt;
}

// True too for a socket that we may not use: the client then gets the real error.
bool listening(const std::string& socket) {
  const auto connection = connect_unix(socket);
  return connection || connection.error().code == EACCES || connection.error().code == EAGAIN;
}

Error taken(const RuntimeDir& runtime_dir) {
  const auto connection = connect_unix(runtime_dir.control_socket());
  const std::string who = connection ? fmt::format(" (pid {})", peer_credentials(connection->get()).pid) : "";
  return error("another supervisor{} is already running {}; see it with `status`, or end it with `shutdown`",
               who, runtime_dir.config);
}

// Root's, ours, and those of the other users who have a directory for runtime directories.
std::set<uid_t> users_with_roots() {
  std::set<uid_t> users{0, ::geteuid()};
  std::error_code ignored;
  for (const char* parent : kSharedParents) {
    for (const auto& entry : fs::directory_iterator(parent, ignored)) {
      const std::string name = entry.path().filename();
      if (const auto user = name.starts_with("kume-") ? whole_number(name.substr(5)) : std::nullopt)
        users.insert(static_cast<uid_t>(*user));
    }
  }
  return users;
}

// Another user's directory cannot be listed, but the kernel shows everyone the sockets that are bound in it.
std::set<std::string> dirs_with_control_sockets() {
  std::set<std::string> dirs;
  const Result<std::string> table = read_file("/proc/net/unix", size_t{256} << 20);
  std::istringstream words(table ? *table : "");
  for (std::string word; words >> word;) {
    if (word.ends_with("/control.sock")) dirs.insert(fs::path(word).parent_path());
  }
  return dirs;
}

// For those who list the runtime directories, whose names do not tell it.
std::string config_link(const std::string& dir) { return dir + "/config"; }
void record_config(const RuntimeDir& runtime_dir) {
  std::ignore = ::symlink(runtime_dir.config.c_str(), config_link(runtime_dir.path).c_str());
}

}  // namespace

std::string absolute_path(const std::string& path) {
  fs::path joined = path;
  std::error_code ignored;
  if (joined.is_relative()) {
    const char* logical = std::getenv("PWD");
    const bool current = logical != nullptr && logical[0] == '/' && fs::equivalent(logical, ".", ignored);
    joined = (current ? fs::path(logical) : fs::current_path(ignored)) / joined;
  }
  // `link/..` is not the directory that holds the link.
  fs::path whole;
  for (const fs::path& part : joined) {
    if (part != "..") {
      if (!part.empty() && part != ".") whole /= part;
    } else {
      whole = (fs::is_symlink(whole, ignored) ? fs::weakly_canonical(whole, ignored) : whole).parent_path();
    }
  }
  return whole.lexically_normal();
}

std::string instance_name(const std::string& config) {
  // FNV-1a. Unlike std::hash it is the same in every build, as an upgrade needs.
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : config) hash = (hash ^ byte) * 0x100000001b3;
  return fmt::format("{:016x}", hash);
}

Result<std::string> runtime_root() {
  std::string tried;
  for (const std::string& root : roots_of(::geteuid())) {
    if (make_private(root)) return root;
    tried += (tried.empty() ? "" : ", ") + root;
  }
  return error(
      "cannot make a directory for the supervisor's sockets: one of {} must be writable and ours alone",
      tried);
}

std::optional<RuntimeDir> find_runtime_dir(const std::string& config) {
  if (auto own = runtime_dir_of(::geteuid(), config)) return own;
  if (auto roots = runtime_dir_of(0, config)) return roots;
  struct stat file{};
  if (::stat(config.c_str(), &file) == 0) {
    if (auto owners = runtime_dir_of(file.st_uid, config)) return owners;
  }
  for (const uid_t user : users_with_roots()) {
    if (auto runtime_dir = runtime_dir_of(user, config)) return runtime_dir;
  }
  return std::nullopt;
}

std::vector<RuntimeDir> list_runtime_dirs() {
  std::vector<RuntimeDir> found;
  std::optional<std::set<std::string>> bound;
  for (const uid_t user : users_with_roots()) {
    for (const std::string& root : roots_of(user)) {
      if (!belongs_to(root, user)) continue;
      std::error_code failure;
      std::set<std::string> paths;
      for (const auto& entry : fs::directory_iterator(root, failure)) paths.insert(entry.path());
      if (failure && !bound) bound = dirs_with_control_sockets();
      for (const fs::path path : failure ? *bound : paths) {
        if (path.parent_path() != root || path.filename().native().size() != instance_name("").size() ||
            !belongs_to(path, user))
          continue;
        std::error_code ignored;
        const std::string config = fs::read_symlink(config_link(path), ignored);
        found.push_back({instance_name(config) == path.filename() ? config : "", path, user});
      }
    }
  }
  return found;
}

Presence presence(const RuntimeDir& runtime_dir) {
  const Fd dir(::open(runtime_dir.path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (dir ? ::flock(dir.get(), LOCK_SH | LOCK_NB) != 0 : listening(runtime_dir.control_socket())) {
    return Presence::supervised;
  }
  if (listening(runtime_dir.keeper_socket())) return Presence::unsupervised;
  return path_exists(runtime_dir.pid_table()) ? Presence::abandoned : Presence::none;
}

Result<InstanceLock> lock_instance(const std::string& config) {
  // Any user can make a runtime directory for any path, so only root's and the file's owner's stand in the
  // way.
  struct stat file{};
  ::stat(config.c_str(), &file);
  for (const uid_t user : {uid_t{0}, file.st_uid}) {
    const auto other = user == ::geteuid() ? std::nullopt : runtime_dir_of(user, config);
    if (other && presence(*other) != Presence::abandoned) {
      return error("{} is already running under uid {}; end it with `shutdown` first, or run as that user",
                   config, user);
    }
  }

  auto runtime_dir = runtime_dir_of(::geteuid(), config);
  if (!runtime_dir)
    runtime_dir = RuntimeDir{config, KUME_TRY(runtime_root()) + "/" + instance_name(config), ::geteuid()};
  // The lock is also held for a moment by `presence`, and by a keeper that its dead supervisor had started.
  const TimePoint deadline = Clock::now() + 5s;
  while (true) {
    if (!make_private(runtime_dir->path))
      return errno_error("cannot create the directory {}", runtime_dir->path);
    Fd lock(::open(runtime_dir->path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (::flock(lock.get(), LOCK_EX | LOCK_NB) == 0 && is_same_file(lock.get(), runtime_dir->path)) {
      record_config(*runtime_dir);
      return InstanceLock{*runtime_dir, std::move(lock)};
    }
    // A supervisor that was killed a moment ago may still have its socket.
    const bool answers = Clock::now() > deadline - 4700ms && listening(runtime_dir->control_socket());
    if (answers || Clock::now() > deadline) return taken(*runtime_dir);
    std::this_thread::sleep_for(2ms);
  }
}

Result<> make_runtime_dir(const RuntimeDir& runtime_dir) {
  if (make_private(fs::path(runtime_dir.path).parent_path()) && make_private(runtime_dir.path)) return {};
  return error("cannot create the directory {}, or it is not ours alone", runtime_dir.path);
}

Result<> renew_lock(InstanceLock& instance) {
  const std::string& path = instance.runtime_dir.path;
  KUME_TRY(make_runtime_dir(instance.runtime_dir));
  record_config(instance.runtime_dir);
  if (is_same_file(instance.lock.get(), path)) return {};
  Fd lock(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) return errno_error("cannot lock {}", path);
  instance.lock = std::move(lock);
  return {};
}

bool runs_one_command(const RuntimeDir& runtime_dir) {
  // Such a file lies beside its runtime directory.
  const fs::path config = runtime_dir.config;
  return config.parent_path() == fs::path(runtime_dir.path).parent_path() &&
         config.filename().native().starts_with("run-");
}

void remove_runtime_dir(const RuntimeDir& runtime_dir) {
  std::error_code ignored;
  fs::remove_all(runtime_dir.path, ignored);
  if (runs_one_command(runtime_dir)) fs::remove(runtime_dir.config, ignored);
}

}  // namespace kume::os
