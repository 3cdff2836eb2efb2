#include "runtime/sensors/tree_watch.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <memory>

namespace kume::runtime {
namespace {

using Match = WatchedPaths::Match;

// A file counts once it is closed, not at each write, so that a worker is not started on half of it.
constexpr uint32_t kEvents = IN_CLOSE_WRITE | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE | IN_MOVE_SELF |
                             IN_DELETE_SELF | IN_ONLYDIR | IN_DONT_FOLLOW | IN_EXCL_UNLINK;
constexpr WallTime kAlways = WallTime::min();

struct stat status_of(const std::string& path) {
  struct stat status{};
  ::lstat(path.c_str(), &status);
  return status;
}

// By the inode's own time, which no `mv` or `cp -p` can set back.
bool is_newer(const std::string& path, WallTime time) {
  const timespec changed = status_of(path).st_ctim;
  return WallClock::from_time_t(changed.tv_sec) + std::chrono::nanoseconds(changed.tv_nsec) > time;
}

}  // namespace

TreeWatch::Findings TreeWatch::start(WallTime since) {
  inotify_.reset(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  if (!inotify_) {
    Error fault = errno_error("cannot watch any file");
    fault.message += "; raise the sysctl fs.inotify.max_user_instances, or the limit on open files";
    return {.fault = std::move(fault)};
  }
  scan(since);
  return std::exchange(findings_, {});
}

void TreeWatch::scan(WallTime since) {
  const std::map<int, std::string> before = std::exchange(by_watch_, {});
  directories_.clear();
  roots_ = paths_.emplace(settings_.dir, settings_.globs, settings_.own).roots();
  for (const std::string& root : roots_) {
    if (!directories_.contains(root)) walk(root, since);
  }
  for (const auto& [watch, dir] : before) {
    if (!by_watch_.contains(watch)) ::inotify_rm_watch(fd(), watch);
  }
}

// Each directory is watched before it is listed, so that no file slips between the two.
void TreeWatch::walk(const std::string& root, WallTime since) {
  bool changed = false;
  for (std::vector<std::string> pending{root}; !pending.empty();) {
    const std::string dir = std::move(pending.back());
    pending.pop_back();
    if (!add(dir)) continue;
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir((dir + '/').c_str()), ::closedir);
    while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) {
      const std::string_view name = entry->d_name;
      std::string path = fmt::format("{}/{}", dir, name);
      const Match match = name == "." || name == ".." ? Match::no : paths_->match(path);
      if (match == Match::no) continue;
      const int type = entry->d_type != DT_UNKNOWN ? entry->d_type : IFTODT(status_of(path).st_mode);
      if (type == DT_DIR) {
        pending.push_back(std::move(path));
      } else if (match == Match::yes && (type == DT_REG || type == DT_LNK)) {
        directories_.at(dir).has_files = true;
        if (changed || !is_newer(path, since)) continue;
        changed = true;
        note_change(path);
      }
    }
  }
}

bool TreeWatch::add(const std::string& dir) {
  const int watch = ::inotify_add_watch(fd(), dir.empty() ? "/" : dir.c_str(), kEvents);
  if (watch >= 0) {
    // A directory that has been renamed keeps its watch.
    if (const auto known = by_watch_.find(watch); known != by_watch_.end() && known->second != dir)
      directories_.erase(known->second);
    if (const int replaced = std::exchange(directories_[dir].watch, watch); replaced != watch)
      by_watch_.erase(replaced);
    by_watch_[watch] = dir;
  } else if (errno == ENOSPC) {
    findings_.fault = error(
        "not every directory is watched, as this user has no inotify watches left; raise the sysctl "
        "fs.inotify.max_user_watches and restart the service, or narrow `watch`");
  } else if (errno != ENOENT && errno != ENOTDIR && !findings_.fault) {
    findings_.fault = errno_error("cannot watch {}", dir);
  }
  return watch >= 0;
}

// With all below it.
void TreeWatch::remove(const std::string& dir) {
  for (auto each = directories_.lower_bound(dir);
       each != directories_.end() && each->first.starts_with(dir);) {
    if (!is_within(each->first, dir)) {
      ++each;
      continue;
    }
    if (each->second.has_files) note_change(dir, true);
    ::inotify_rm_watch(fd(), each->second.watch);
    by_watch_.erase(each->second.watch);
    each = directories_.erase(each);
  }
}

TreeWatch::Findings TreeWatch::read() {
  alignas(inotify_event) char buffer[64 << 10];
  const ssize_t size = ::read(fd(), buffer, sizeof buffer);
  for (ssize_t at = 0; at < size;) {
    const auto* event = reinterpret_cast<const inotify_event*>(buffer + at);
    handle(*event);
    at += static_cast<ssize_t>(sizeof(inotify_event) + event->len);
  }
  return std::exchange(findings_, {});
}

void TreeWatch::handle(const inotify_event& event) {
  if ((event.mask & IN_Q_OVERFLOW) != 0) {
    scan(kAlways);
    return note_change("");  // the kernel has dropped events, which may have been about anything
  }
  const auto known = by_watch_.find(event.wd);
  if (known == by_watch_.end()) return;
  const std::string dir = known->second;
  if (event.len == 0) {
    // Any other directory's parent tells of this.
    const bool gone = (event.mask & (IN_MOVE_SELF | IN_DELETE_SELF | IN_UNMOUNT)) != 0;
    if (gone && std::ranges::count(roots_, dir) > 0) scan(kAlways);
    return;
  }
  const std::string path = fmt::format("{}/{}", dir, static_cast<const char*>(event.name));
  const Match match = paths_->match(path);
  if (match == Match::no) return;
  const bool removed = (event.mask & (IN_DELETE | IN_MOVED_FROM)) != 0;
  if ((event.mask & IN_ISDIR) != 0) {
    if (removed) remove(path);
    // Its new mode may let us in.
    const bool opened_up = (event.mask & IN_ATTRIB) != 0 && !directories_.contains(path);
    if ((event.mask & (IN_CREATE | IN_MOVED_TO)) != 0 || opened_up) walk(path, kAlways);
    return;
  }
  // A new file is still open for writing, but a new link is complete.
  const auto is_link = [&] {
    const struct stat status = status_of(path);
    return S_ISLNK(status.st_mode) || status.st_nlink > 1;
  };
  if (match != Match::yes || ((event.mask & IN_CREATE) != 0 && !is_link())) return;
  directories_.at(dir).has_files = true;
  note_change(path, removed);
}

// The last is kept, since an editor writes a temporary file first.
void TreeWatch::note_change(const std::string& path, bool removed) {
  findings_.removed = removed;
  const bool inside = path != settings_.dir && is_within(path, settings_.dir);
  findings_.changed = path.substr(inside ? settings_.dir.size() + 1 : 0);
}

}  // namespace kume::runtime
