#include "logs/log_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <cstdio>

#include "logs/directory.h"
#include "logs/framing.h"

namespace kume::logs {
namespace {

FilePosition position_of(const struct stat& status) {
  return {status.st_dev, status.st_ino, static_cast<uint64_t>(status.st_size)};
}

}  // namespace

LogFile::LogFile(std::string dir, std::string service, int keep)
    : dir_(std::move(dir)),
      service_(std::move(service)),
      path_(dir_ + "/" + log_name(service_)),
      keep_(keep) {}

Result<std::monostate, LogFile::OpenError> LogFile::open(int dir, int flags) {
  flags |= O_RDWR | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  fd_.reset(::openat(dir, log_name(service_).c_str(), flags, 0640));
  struct stat status{};
  if (!fd_ || ::fstat(fd_.get(), &status) != 0) {
    const Error cause = errno_error("cannot open {}", path_);
    return OpenError{cause, cause.code == ELOOP || cause.code == EACCES || cause.code == ENXIO};
  }
  // Some file systems give our own files another owner, hence the exceptions.
  const bool ours =
      status.st_uid == ::geteuid() || (flags & O_EXCL) != 0 || position_.same_file(position_of(status));
  const bool linked = status.st_nlink > 1 && !position_.same_file(position_of(status));
  if (!S_ISREG(status.st_mode) || !ours || linked) {
    close();
    return OpenError{error("{} is not a file of ours", path_), true};
  }
  position_ = position_of(status);
  return {};
}

Result<FilePosition> LogFile::prepare() {
  struct stat status{};
  if (fd_ && ::lstat(path_.c_str(), &status) == 0 && position_.same_file(position_of(status))) {
    return position_ = position_of(status);
  }
  close();
  const Fd dir = KUME_TRY(open_log_directory(dir_));
  if (const auto opened = open(dir.get(), O_CREAT); !opened) {
    // What someone else has put in the log's place is moved aside, never written to.
    return opened.error().foreign ? rotate() : opened.error().cause;
  }
  // A power cut may have left half a line.
  char last = '\n';
  if (position_.size > 0 && ::pread(fd_.get(), &last, 1, static_cast<off_t>(position_.size) - 1) == 1 &&
      last != '\n') {
    if (const auto failed = append("\n")) {
      close();
      return failed->cause;
    }
  }
  return position_;
}

// Renames from the oldest to the newest, and only as far as the first free name. Readers rely on files
// moving in this order.
Result<> LogFile::shift(int dir) const {
  const auto name = [this](int rotation) { return log_name(service_, rotation); };
  for (int surplus = keep_ + 1; ::unlinkat(dir, name(surplus).c_str(), 0) == 0;) ++surplus;
  if (keep_ == 0 && ::unlinkat(dir, name(0).c_str(), 0) != 0 && errno != ENOENT) {
    return errno_error("cannot rotate {}", path_);
  }
  int top = std::min(keep_, 1);
  struct stat status{};
  while (top < keep_ && ::fstatat(dir, name(top).c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) ++top;
  // Renaming over a file would make ext4 write the renamed one to disk first.
  if (top > 0) ::unlinkat(dir, name(top).c_str(), 0);
  for (; top > 0; --top) {
    if (::renameat(dir, name(top - 1).c_str(), dir, name(top).c_str()) != 0 && errno != ENOENT) {
      return errno_error("cannot rotate {}", path_);
    }
  }
  return {};
}

Result<FilePosition> LogFile::rotate() {
  close();
  const Fd dir = KUME_TRY(open_log_directory(dir_));
  KUME_TRY(shift(dir.get()));
  if (const auto opened = open(dir.get(), O_CREAT | O_EXCL); !opened) return opened.error().cause;
  return position_;
}

uint64_t LogFile::reopen(const FilePosition& position) {
  position_ = position;
  const auto dir = open_log_directory(dir_);
  if (!dir || !open(dir->get(), 0) || !position_.same_file(position) || position_.size < position.size)
    return 0;
  return position_.size - position.size;
}

bool LogFile::has_space() {
  struct statvfs disk{};
  if (!prepare() || ::fstatvfs(fd_.get(), &disk) != 0) return false;
  return disk.f_blocks == 0 || (::geteuid() == 0 ? disk.f_bfree : disk.f_bavail) > 0;
}

std::optional<LogFile::WriteFailure> LogFile::append(std::string_view lines, size_t arrived) {
  while (arrived < lines.size()) {
    const ssize_t put = ::write(fd_.get(), lines.data() + arrived, lines.size() - arrived);
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) {
      const Error cause = errno_error("cannot write {}", path_);
      const size_t whole = lines.substr(0, arrived).rfind('\n') + 1;
      position_.size -= arrived - whole;
      if (whole < arrived && ::ftruncate(fd_.get(), static_cast<off_t>(position_.size)) != 0) close();
      return WriteFailure{cause, count_lines(lines.substr(whole))};
    }
    arrived += put;
    position_.size += put;
  }
  return std::nullopt;
}

}  // namespace kume::logs
