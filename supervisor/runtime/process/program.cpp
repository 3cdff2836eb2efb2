#include "runtime/process/program.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstring>

#include "common/file.h"

namespace kume::runtime {
namespace {

bool is_executable(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return false;
  errno = S_ISDIR(status.st_mode) ? EISDIR : EACCES;
  return S_ISREG(status.st_mode) && (status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0;
}

}  // namespace

Result<Location, StartError> locate(const std::string& dir, const std::string& word,
                                    const std::string& search_path) {
  Location location{.named_dir = dir, .word = word, .dir = real_path(dir + "/")};
  if (location.dir.empty())
    return StartError(errno_error("cannot enter the directory {}", dir), StartError::Step::enter_directory);
  const auto absolute = [&](const std::string& path) {
    return path.starts_with('/') ? path : location.dir + "/" + path;
  };

  if (word.find('/') != std::string::npos) {
    location.found = absolute(word.starts_with("./") ? word.substr(2) : word);
    if (!is_executable(location.found))
      return StartError(errno_error("cannot execute {}", location.found), StartError::Step::execute);
  }
  for (size_t start = 0; location.found.empty();) {
    if (start > search_path.size()) {
      const std::string hint =
          is_executable(absolute(word)) ? "; for the one in its directory, write ./" + word : "";
      return StartError(error("cannot find the program \"{}\" in the service's PATH{}", word, hint),
                        StartError::Step::find_program);
    }
    const size_t end = std::min(search_path.find(':', start), search_path.size());
    const std::string candidate = absolute(search_path.substr(start, end - start)) + "/" + word;
    if (is_executable(candidate)) location.found = candidate;
    start = end + 1;
  }
  location.path = with_real_parent(location.found);
  location.file = real_path(location.path);
  return location;
}

Target target_at(const Location& location) {
  if (location.path != location.file && real_path(location.path) != location.file)
    return {location.dir, location.file, location.file};
  const bool moved = location.found != location.path && with_real_parent(location.found) != location.path;
  return {location.dir, location.path, moved ? location.path : location.word};
}

Fd hold_program(const Location& location) {
  const Fd file(::open(location.file.c_str(), O_RDONLY | O_CLOEXEC));
  char magic[4] = {};
  const bool compiled =
      ::pread(file.get(), magic, sizeof magic, 0) == sizeof magic && std::memcmp(magic, "\177ELF", 4) == 0;
  // Closing any other kind of descriptor could wait for its filesystem.
  return compiled ? Fd(::open(fmt::format("/proc/self/fd/{}", file.get()).c_str(), O_PATH | O_CLOEXEC))
                  : Fd();
}

bool is_replaced(const Location& location, const Fd& held) {
  return held && !is_same_file(held.get(), location.file);
}

}  // namespace kume::runtime
