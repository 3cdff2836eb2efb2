#include "daemon/program.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <climits>
#include <cstdlib>
#include <cstring>

namespace kume::daemon {
namespace {

// Empty, with errno set, if the path leads nowhere.
std::string resolved(const std::string& path) {
  char buffer[PATH_MAX];
  return ::realpath(path.c_str(), buffer) != nullptr ? buffer : "";
}

std::string with_resolved_parent(const std::string& path) {
  const size_t slash = path.rfind('/');
  const std::string parent = resolved(path.substr(0, slash + 1));
  return (parent == "/" ? "" : parent) + path.substr(slash);
}

bool is_executable(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return false;
  errno = S_ISDIR(status.st_mode) ? EISDIR : EACCES;
  return S_ISREG(status.st_mode) && (status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0;
}

}  // namespace

Result<Location> locate(const std::string& dir, const std::string& word, const std::string& search_path) {
  Location location{.named_dir = dir, .word = word, .dir = resolved(dir + "/")};
  if (location.dir.empty()) return errno_error("cannot enter the directory {}", dir);
  const auto absolute = [&](const std::string& path) {
    return path.starts_with('/') ? path : location.dir + "/" + path;
  };

  if (word.find('/') != std::string::npos) {
    location.found = absolute(word.starts_with("./") ? word.substr(2) : word);
    if (!is_executable(location.found)) return errno_error("cannot execute {}", location.found);
  }
  for (size_t start = 0; location.found.empty();) {
    if (start > search_path.size()) {
      const std::string hint =
          is_executable(absolute(word)) ? "; for the one in its directory, write ./" + word : "";
      return Error{fmt::format("cannot find the program \"{}\" in the service's PATH{}", word, hint), ENOENT};
    }
    const size_t end = std::min(search_path.find(':', start), search_path.size());
    const std::string candidate = absolute(search_path.substr(start, end - start)) + "/" + word;
    if (is_executable(candidate)) location.found = candidate;
    start = end + 1;
  }
  location.path = with_resolved_parent(location.found);
  location.file = resolved(location.path);
  return location;
}

bool still_exists(const Location& location) {
  return ::access(location.dir.c_str(), F_OK) == 0 && ::access(location.file.c_str(), F_OK) == 0;
}

Executable executable_at(const Location& location) {
  if (location.path != location.file && resolved(location.path) != location.file)
    return {location.file, location.file};
  const bool moved = location.found != location.path && with_resolved_parent(location.found) != location.path;
  return {location.path, moved ? location.path : location.word};
}

Fd hold_program(const Location& location) {
  Fd file(::open(location.file.c_str(), O_RDONLY | O_CLOEXEC));
  char magic[4] = {};
  const bool compiled =
      ::pread(file.get(), magic, sizeof magic, 0) == sizeof magic && std::memcmp(magic, "\177ELF", 4) == 0;
  return compiled ? std::move(file) : Fd();
}

bool is_replaced(const Location& location, const Fd& held) {
  struct stat then{};
  struct stat now{};
  if (::fstat(held.get(), &then) != 0) return false;
  return ::stat(location.file.c_str(), &now) != 0 || now.st_ino != then.st_ino || now.st_dev != then.st_dev;
}

}  // namespace kume::daemon
