#include "common/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <climits>
#include <cstdio>
#include <cstdlib>

#include "common/fd.h"

namespace kume {

Result<std::string> read_file(const std::string& path, size_t limit) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!file) return errno_error("cannot open {}", path);
  ::fcntl(file.get(), F_SETFL, 0);
  std::string content;
  char block[16384];
  while (true) {
    const ssize_t got = ::read(file.get(), block, sizeof block);
    if (got == 0) return content;
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return errno_error("cannot read {}", path);
    content.append(block, got);
    if (content.size() > limit) return error("{} is larger than the limit of {} bytes", path, limit);
  }
}

Result<> write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t put = ::write(fd, bytes.data(), bytes.size());
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) return errno_error("cannot write");
    bytes.remove_prefix(put);
  }
  return {};
}

namespace {

Result<> replace(const std::string& path, std::string_view content, mode_t mode, bool durably) {
  std::string draft = path + ".XXXXXX";
  const Fd file(::mkostemp(draft.data(), O_CLOEXEC));
  if (!file) return errno_error("cannot create {}", path);
  if (::fchmod(file.get(), mode) == 0 && write_all(file.get(), content) &&
      (!durably || ::fsync(file.get()) == 0) && ::rename(draft.c_str(), path.c_str()) == 0) {
    return {};
  }
  Error failure = errno_error("cannot write {}", path);
  ::unlink(draft.c_str());
  return failure;
}

}  // namespace

Result<> replace_file(const std::string& path, std::string_view content, mode_t mode) {
  return replace(path, content, mode, false);
}

Result<> replace_file_durably(const std::string& path, std::string_view content, mode_t mode) {
  KUME_TRY(replace(path, content, mode, true));
  return sync_directory_of(path);
}

Result<> sync_directory_of(const std::string& path) {
  const std::string dir = path.substr(0, path.rfind('/') + 1);
  const Fd opened(::open(dir.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // Some filesystems cannot sync a directory.
  if (!opened || (::fsync(opened.get()) != 0 && errno != EINVAL)) return errno_error("cannot sync {}", dir);
  return {};
}

Result<Fd> memory_file(std::string_view content) {
  Fd file(::memfd_create("kume", MFD_CLOEXEC));
  if (!file) return errno_error("cannot create a file in memory");
  KUME_TRY(write_all(file.get(), content));
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

bool path_exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

std::string real_path(const std::string& path) {
  char buffer[PATH_MAX];
  return ::realpath(path.c_str(), buffer) != nullptr ? buffer : "";
}

std::string with_real_parent(const std::string& path) {
  const size_t slash = path.rfind('/');
  const std::string parent = real_path(path.substr(0, slash + 1));
  return (parent == "/" ? "" : parent) + path.substr(slash);
}

bool is_same_file(int fd, const std::string& path) {
  struct stat open{};
  struct stat named{};
  return ::fstat(fd, &open) == 0 && ::stat(path.c_str(), &named) == 0 && open.st_ino == named.st_ino &&
         open.st_dev == named.st_dev;
}

Result<> make_directories(const std::string& path, mode_t mode) {
  if (path_exists(path)) return {};
  const size_t slash = path.find_last_of('/', path.find_last_not_of('/'));
  const std::string above = slash == std::string::npos ? "." : path.substr(0, slash + 1);
  if (errno == ENOENT && above != path) KUME_TRY(make_directories(above, 0755));
  const std::string name = path.substr(slash + 1, path.find_last_not_of('/') - slash);
  const Fd parent(::open(above.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!parent || ::mkdirat(parent.get(), name.c_str(), mode) != 0) {
    if (errno == EEXIST) return {};
    return errno_error("cannot create the directory {}", path);
  }
  // mkdir applies the umask, so set the mode again. Use the fd, since a worker may have replaced the path
  // with a symlink by now.
  const Fd made(::openat(parent.get(), name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!made) return errno_error("cannot open the new directory {}", path);
  ::fchmod(made.get(), mode);
  return {};
}

}  // namespace kume
