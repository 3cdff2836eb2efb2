#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "common/result.h"

// Source files, positions in them, and the errors found there.
namespace kume::config {

inline constexpr size_t kMaxFileSize = size_t{2} << 20;

struct Source {
  std::string path;
  std::string text;        // no byte-order mark, and lines end in \n
  bool generated = false;  // the user has never seen it, so errors name no place in it
};

// The offset of the first NUL or malformed UTF-8 character.
std::optional<size_t> find_non_text(std::string_view text);

// An error if the file is unreadable, too large or not UTF-8.
Result<Source> read_source(const std::string& path);

struct Place {
  const Source* source = nullptr;
  size_t offset = 0;

  size_t line() const;       // from 1
  size_t column() const;     // from 1, in characters
  std::string text() const;  // `file:line:column`
};

class Problems {
 public:
  // A repeat of the same message at the same place is dropped.
  void add(Place place, std::string_view message);
  template <class... Args>
  void report(Place place, fmt::format_string<Args...> format, Args&&... args) {
    if (!full()) add(place, fmt::format(format, std::forward<Args>(args)...));
  }

  bool empty() const { return found_.empty(); }
  bool full() const { return found_.size() >= kMost; }  // no more are kept
  // One line each, in the order of the files and their lines.
  std::vector<std::string> lines() const;
  Error error() const;

 private:
  static constexpr size_t kMost = 1000;
  std::vector<std::string> files_;
  std::set<std::tuple<size_t, size_t, std::string>> found_;  // index in files_, offset, whole line
};

// `path`, starting at the directory `base` unless it is absolute. Symlinks and `..` stay as they are.
std::string path_from(std::string_view base, std::string_view path);
std::string directory_of(std::string_view path);

// The files that the pattern matches, sorted. A relative one starts at `base`, which is no pattern.
Result<std::vector<std::string>> matching_files(std::string_view base, std::string_view pattern);

}  // namespace kume::config
