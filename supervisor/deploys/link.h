#pragma once

#include <string>
#include <string_view>

#include "common/result.h"

// The release symlink, such as `current`. Whatever touches the filesystem here may hang on it.
namespace kume::deploys {

struct Link {
  std::string path;     // with its directory resolved; empty if there is no link
  std::string written;  // the start of the service's `dir` that names it
  std::string target;   // resolved; empty if it leads nowhere yet
};

// The one that a service's directory goes through: that named `current`, or else the last. One that is above
// the configuration too, such as /home, does not count. With no symlink, it is the first part that is
// missing.
Link find_link(const std::string& dir, const std::string& config);

// Whether `path` is `dir` or lies in it, going by their names.
bool is_within(std::string_view path, std::string_view dir);
// `dir` from the link's own directory, if it lies in that.
std::string short_name(const std::string& link, const std::string& dir);

// In one step, and on the disk before it returns. An empty `dir` removes the link.
Result<> point_link(const std::string& link, const std::string& dir);

// The text, with `dir` in place of the link wherever a path goes through that.
std::string bypass_link(std::string text, const Link& link, const std::string& dir);

}  // namespace kume::deploys
