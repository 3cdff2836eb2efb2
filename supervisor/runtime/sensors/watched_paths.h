#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kume::runtime {

// Which paths a service's `watch` globs mean. All paths here are absolute.
class WatchedPaths {
 public:
  enum class Match {
    no,
    leads_to,  // something below it may be watched
    yes,
  };

  // `own` are Kume's files and directories. It resolves symlinks, so it may hang on a filesystem.
  WatchedPaths(const std::string& dir, const std::vector<std::string>& globs,
               const std::vector<std::string>& own);

  Match match(const std::string& path) const;
  // The directories below which all of them lie, or will when they are made.
  std::vector<std::string> roots() const;

 private:
  struct Glob {
    std::string base;                // the part before any wildcard, without a trailing slash
    std::vector<std::string> parts;  // one for each further level; `**` for any number of them
  };

  static Glob parse(const std::string& dir, const std::string& text, bool excludes);
  static Match match(const Glob& glob, const std::string& path, bool excludes);

  std::string dir_;
  std::vector<Glob> included_;
  std::vector<Glob> excluded_;
};

// Whether `path` is `dir` or lies below it.
bool is_within(std::string_view path, std::string_view dir);

}  // namespace kume::runtime
