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

// The releases that can go. Those are directories beside the present release that have passed a `deploy`,
// that no process works in or runs from, that have nothing mounted in them, and that no symlink in a release
// that stays leads through. It reads those releases whole.
Result<std::vector<std::string>> find_unneeded(const std::string& state_dir, Pruning pruning);

struct SetAside {
  std::vector<std::string> releases;  // their former paths
  std::vector<std::string> trash;     // to delete, with whatever an earlier run has left
};
// Renames them, which is quick. It does nothing if the link no longer leads to `present`.
Result<SetAside> set_aside(const std::string& link, const std::string& present,
                           const std::vector<std::string>& releases);
Result<> delete_trash(const std::vector<std::string>& trash);

}  // namespace kume::deploys
