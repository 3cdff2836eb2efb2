#include "deploys/link.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <tuple>

#include "common/file.h"

namespace kume::deploys {
namespace {

bool is_path_character(char c) {
  return std::string_view(" \t\n:=,;\"'()<>|&").find(c) == std::string_view::npos;
}

}  // namespace

bool is_within(std::string_view path, std::string_view dir) {
  return !dir.empty() && path.starts_with(dir) &&
         (path.size() == dir.size() || dir == "/" || path[dir.size()] == '/');
}

std::string short_name(const std::string& link, const std::string& dir) {
  const size_t length = link.rfind('/') + 1;
  return length > 1 && dir.size() > length && dir.starts_with(link.substr(0, length)) ? dir.substr(length)
                                                                                      : dir;
}

Link find_link(const std::string& dir, const std::string& config) {
  Link found;
  for (size_t end = 0; end < dir.size() && !found.path.ends_with("/current");) {
    end = std::min(dir.find('/', end + 1), dir.size());
    const std::string written = dir.substr(0, end);
    struct stat status{};
    const bool exists = ::lstat(written.c_str(), &status) == 0;
    const bool is_current = written.ends_with("/current");
    if (!exists && errno == ENOENT && (found.path.empty() || is_current))
      return {with_real_parent(written), written};
    if (!exists) break;
    if (!S_ISLNK(status.st_mode)) continue;
    const std::string target = real_path(written);
    const bool holds_config = is_within(config, written) || is_within(config, target);
    if (is_current || !holds_config) found = {with_real_parent(written), written, target};
  }
  return found;
}

Result<> point_link(const std::string& link, const std::string& dir) {
  struct stat status{};
  const bool exists = ::lstat(link.c_str(), &status) == 0;
  if (exists && !S_ISLNK(status.st_mode)) return error("{} is no longer a symlink", link);
  if (dir.empty() ? !exists : real_path(link) == dir) return {};
  if (dir.empty())
    return ::unlink(link.c_str()) == 0 ? sync_directory_of(link) : errno_error("cannot remove {}", link);

  const std::string draft = link + ".kume-new";
  ::unlink(draft.c_str());
  if (::symlink(short_name(link, dir).c_str(), draft.c_str()) != 0)
    return errno_error("cannot repoint {}", link);
  // Some web servers follow only a symlink whose owner is its target's.
  if (exists) std::ignore = ::lchown(draft.c_str(), status.st_uid, status.st_gid);
  if (::rename(draft.c_str(), link.c_str()) == 0) return sync_directory_of(link);
  Error failure = errno_error("cannot repoint {}", link);
  ::unlink(draft.c_str());
  return failure;
}

std::string bypass_link(std::string text, const Link& link, const std::string& dir) {
  for (const std::string& name : {link.written, link.path}) {
    for (size_t at = 0; (at = text.find(name, at)) != std::string::npos;) {
      const size_t end = at + name.size();
      const bool whole = (at == 0 || !is_path_character(text[at - 1])) &&
                         (end == text.size() || text[end] == '/' || !is_path_character(text[end]));
      if (whole) text.replace(at, name.size(), dir);
      at += whole ? dir.size() : 1;
    }
  }
  return text;
}

}  // namespace kume::deploys
