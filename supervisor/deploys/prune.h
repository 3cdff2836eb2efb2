#pragma once

#include <string>
#include <vector>

#include "common/result.h"

// Deleting old releases. These calls may hang on a filesystem.
namespace kume::deploys {

// Tells a directory from another that is later made at the same path. Empty if there is none.
std::string identity_of(const std::string& dir);

struct Pruning {
  std::string link;
  int keep = 0;                     // this many of the latest that have passed, and never fewer than two
  std::vector<std::string> needed;  // paths that must stay, with the directories above them
};

struct SetAside {
  std::vector<std::string> releases;  // their former paths
  std::vector<std::string> trash;     // to delete, with whatever an earlier run has left
};

// Renames the releases that can go, which is quick. Those are directories beside the present release that
// `deploy` was given, that no process works in or runs from, and that have nothing mounted in them.
Result<SetAside> set_aside(const std::string& state_dir, Pruning pruning);
Result<> delete_trash(const std::vector<std::string>& trash);

}  // namespace kume::deploys
