#include "deploys/commit.h"

#include "common/file.h"
#include "config/text.h"

namespace kume::deploys {
namespace {

std::string first_line(const std::string& path) {
  const auto text = read_file(path, 4096);
  return text ? std::string(config::trim(std::string_view(*text).substr(0, text->find('\n')))) : "";
}

// Nothing else is shown, as a release's files may be symlinks to ones that only we can read.
std::string if_commit(std::string_view text) {
  const bool is_hash = text.size() >= 7 && text.size() <= 64 &&
                       text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
  return is_hash ? std::string(text) : "";
}

std::string from(const std::string& dir, const std::string& path) {
  return path.starts_with('/') ? path : dir + "/" + path;
}

}  // namespace

std::string find_commit(const std::string& dir) {
  if (std::string named = if_commit(first_line(dir + "/REVISION")); !named.empty()) return named;
  std::string git = dir + "/.git";
  if (const std::string line = first_line(git); line.starts_with("gitdir: ")) git = from(dir, line.substr(8));
  const std::string head = first_line(git + "/HEAD");
  if (!head.starts_with("ref: ")) return if_commit(head);

  const std::string ref = head.substr(5);
  git = from(git, first_line(git + "/commondir"));
  if (std::string loose = if_commit(first_line(git + "/" + ref)); !loose.empty()) return loose;
  const auto packed = read_file(git + "/packed-refs", size_t{16} << 20);
  const size_t end = packed ? packed->find(" " + ref + "\n") : std::string::npos;
  if (end == std::string::npos) return "";
  const size_t start = packed->rfind('\n', end) + 1;
  return if_commit(std::string_view(*packed).substr(start, end - start));
}

}  // namespace kume::deploys
