#include "runtime/sensors/watched_paths.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "config/globs.h"
#include "config/text.h"

namespace kume::runtime {
namespace {

namespace fs = std::filesystem;

// What tools, editors and running programs write beside the code. docs/reference/developing.md lists them.
constexpr const char* kSkipped[] = {"node_modules",
                                    "bower_components",
                                    "__pycache__",
                                    "venv",
                                    "coverage",
                                    "tmp",  // directories
                                    "*~",
                                    "#*#",
                                    "*.sw[a-p]",
                                    "*.kate-swp",
                                    "4913",
                                    "*___jb_???___",
                                    "*.tmp",
                                    "*.tmp.*",
                                    "*.bak",  // editors
                                    "*.pyc",
                                    "*.log",
                                    "*.log[.-][0-9]*",
                                    "nohup.out",
                                    "*.pid",
                                    "*.sock",
                                    "*.rdb",
                                    "*.db",
                                    "*.sqlite",
                                    "*.sqlite3",
                                    "*.db-*",
                                    "*.sqlite-*",
                                    "*.sqlite3-*"};

bool matches(const std::string& glob, const std::string& name) {
  return ::fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

bool is_skipped(const std::string& name) {
  if (name.starts_with('.') && name != ".env" && !name.starts_with(".env.")) return true;
  return std::ranges::any_of(kSkipped,
                             [&](const char* glob) { return ::fnmatch(glob, name.c_str(), 0) == 0; });
}

// With its symlinks resolved as far as it exists, and no trailing slash; so the root is empty.
std::string resolved(const fs::path& path) {
  std::error_code failure;
  const fs::path real = fs::weakly_canonical(path, failure);
  std::string text = failure ? path.lexically_normal() : real;
  if (text.ends_with('/')) text.pop_back();
  return text;
}

}  // namespace

bool is_within(std::string_view path, std::string_view dir) {
  return path.starts_with(dir) && (path.size() == dir.size() || path[dir.size()] == '/');
}

WatchedPaths::WatchedPaths(const std::string& dir, const std::vector<std::string>& globs,
                           const std::vector<std::string>& own)
    : dir_(resolved(dir)) {
  for (const std::string& glob : globs) {
    const bool excludes = glob.starts_with('!');
    const auto expanded = config::expand_braces(glob.substr(excludes ? 1 : 0));
    for (const std::string& each : expanded ? *expanded : std::vector<std::string>())
      (excludes ? excluded_ : included_).push_back(parse(dir, each, excludes));
  }
  if (included_.empty()) included_.push_back({dir_});
  for (const std::string& path : own) {
    // `state_dir` or `logs.dir` may be the project's own directory.
    const std::string real = resolved(path);
    if (std::ranges::none_of(included_, [&](const Glob& glob) { return is_within(glob.base, real); }))
      excluded_.push_back({real});
  }
}

WatchedPaths::Glob WatchedPaths::parse(const std::string& dir, const std::string& text, bool excludes) {
  const auto is_wild = [](std::string_view part) { return part.find_first_of("*?[\\") != part.npos; };
  fs::path base = text.starts_with('/') ? "/" : dir;
  std::vector<std::string> parts;
  // As in .gitignore, a lone name counts at any depth.
  if (text.find('/') >= text.size() - 1 && (excludes || is_wild(text))) parts.emplace_back("**");
  for (const std::string_view part : config::split(text, '/')) {
    if (part.empty() || part == ".") continue;
    parts.empty() && !is_wild(part) ? void(base /= part) : void(parts.emplace_back(part));
  }
  return {resolved(base), std::move(parts)};
}

// A glob that matches a directory covers what is in it.
WatchedPaths::Match WatchedPaths::match(const Glob& glob, const std::string& path, bool excludes) {
  if (!is_within(path, glob.base)) return is_within(glob.base, path) ? Match::leads_to : Match::no;
  const size_t end = glob.parts.size();
  const auto reach = [&](std::set<size_t>& positions, size_t at) {
    for (positions.insert(at); at < end && glob.parts[at] == "**";) positions.insert(++at);
  };
  std::set<size_t> positions;  // in `glob.parts`, that the levels so far can have led to
  reach(positions, 0);
  for (const std::string_view level : config::split(std::string_view(path).substr(glob.base.size()), '/')) {
    if (level.empty()) continue;
    const std::string name(level);
    const bool skipped = !excludes && is_skipped(name);
    for (const size_t at : std::exchange(positions, {})) {
      if (at == end || glob.parts[at] == "**") {
        if (!skipped) reach(positions, at);
      } else if (matches(glob.parts[at], name) && (!skipped || is_skipped(glob.parts[at]))) {
        reach(positions, at + 1);  // a skipped name counts if the glob asks for it, as `*.db` does
      }
    }
  }
  return positions.contains(end) ? Match::yes : positions.empty() ? Match::no : Match::leads_to;
}

WatchedPaths::Match WatchedPaths::match(const std::string& path) const {
  Match best = Match::no;
  for (const Glob& glob : included_) best = std::max(best, match(glob, path, false));
  const auto excludes = [&](const Glob& glob) { return match(glob, path, true) == Match::yes; };
  return best == Match::no || std::ranges::any_of(excluded_, excludes) ? Match::no : best;
}

std::vector<std::string> WatchedPaths::roots() const {
  std::vector<std::string> found;
  for (const Glob& glob : included_) {
    // It is the parent that sees a file or directory being replaced.
    std::string root = glob.base;
    std::error_code ignored;
    for (bool up = root != dir_; !root.empty() && (up || !fs::is_directory(root, ignored)); up = false)
      root.resize(root.rfind('/'));
    found.push_back(std::move(root));
  }
  return found;
}

}  // namespace kume::runtime
