#pragma once

#include <string>

namespace kume::deploys {

// The commit that the directory's REVISION file names, or that git has checked out there; empty if neither.
// It runs no git, which would run whatever the repository's settings name.
std::string find_commit(const std::string& dir);

}  // namespace kume::deploys
