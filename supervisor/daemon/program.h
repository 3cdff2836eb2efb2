#pragma once

#include <string>

#include "common/fd.h"
#include "common/result.h"

namespace kume::daemon {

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
Result<Location> locate(const std::string& dir, const std::string& word, const std::string& search_path);

bool still_exists(const Location& location);

// What to execute, and the name to give it. Both stay as written for as long as they lead to the same
// place, since programs such as a virtualenv's python go by the name they were called by.
struct Executable {
  std::string path;
  std::string name;
};
Executable executable_at(const Location& location);

// The file, held open if it is a compiled program; a script is read by path, so holding it is no use.
Fd hold_program(const Location& location);
bool is_replaced(const Location& location, const Fd& held);

}  // namespace kume::daemon
