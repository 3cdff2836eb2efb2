#pragma once

#include <sys/inotify.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/clock.h"
#include "common/fd.h"
#include "common/result.h"
#include "runtime/sensors/watched_paths.h"

namespace kume::runtime {

// Keeps an inotify watch on each directory that can hold one of a service's watched files. Any call may hang
// on a filesystem, so they belong on the pool, one at a time.
class TreeWatch {
 public:
  struct Settings {
    std::string dir;
    std::vector<std::string> globs;
    std::vector<std::string> own;  // Kume's files and directories
    bool operator==(const Settings&) const = default;
  };
  struct Findings {
    std::optional<std::string> changed;  // a path, from `dir` if it lies there; empty if not known
    bool removed = false;                // that path has gone
    std::optional<Error> fault;          // why some of the tree is not watched
  };

  explicit TreeWatch(Settings settings) : settings_(std::move(settings)) {}

  // Walks the tree. A file that was written after `since` counts as changed.
  Findings start(WallTime since);
  // Readable when `read` has something to do; -1 if `start` failed.
  int fd() const { return inotify_.get(); }
  Findings read();

 private:
  struct Directory {
    int watch = -1;
    bool has_files = false;  // it holds a watched file, or has done
  };

  void scan(WallTime since);
  void walk(const std::string& root, WallTime since);
  bool add(const std::string& dir);
  void remove(const std::string& dir);
  void handle(const inotify_event& event);
  void note_change(const std::string& path, bool removed = false);

  Settings settings_;
  Fd inotify_;
  std::optional<WatchedPaths> paths_;
  std::vector<std::string> roots_;
  std::map<std::string, Directory> directories_;
  std::map<int, std::string> by_watch_;
  Findings findings_;
};

}  // namespace kume::runtime
