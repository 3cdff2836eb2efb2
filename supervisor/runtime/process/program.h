#pragma once

#include <string>

#include "common/fd.h"
#include "common/start_error.h"
#include "os/cgroup.h"
#include "os/sandbox.h"

// Finding the file that a command runs. Each of these may hang on a filesystem.
namespace kume::runtime {

// Where a command's directory and program were at one moment, symlinks and all.
struct Location {
  std::string named_dir;  // these two are as the configuration has them
  std::string word;
  std::string dir;    // resolved
  std::string found;  // the word as an absolute path, unresolved
  std::string path;   // that, with its directory resolved
  std::string file;   // and with its last part resolved too
};

// A bare word is looked for in `search_path`, and a relative one starts at `dir`.
Result<Location, StartError> locate(const std::string& dir, const std::string& word,
                                    const std::string& search_path);

struct Target {
  std::string dir;
  std::string path;
  std::string name;         // its argv[0]
  bool held = false;        // the file at `path` has been replaced, so the held one is to be executed
  bool link_moved = false;  // the release symlink leads elsewhere by now, so paths must not go through it
  std::shared_ptr<const os::Sandbox> sandbox;
  std::shared_ptr<const os::Cgroup> cgroup;
};
// The path and name stay as written for as long as they lead to the same place, since programs such as a
// virtualenv's python go by the name they were called by.
Target target_at(const Location& location);

// The file, held open if it is a compiled program; a script is read by path, so holding it is no use.
Fd hold_program(const Location& location);
bool is_replaced(const Location& location, const Fd& held);

}  // namespace kume::runtime
