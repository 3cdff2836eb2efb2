#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/fd.h"
#include "common/result.h"
#include "config/spec.h"

namespace kume::logs {

// A file's identity, and its size at some moment.
struct FilePosition {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;

  bool same_file(const FilePosition& other) const { return device == other.device && inode == other.inode; }
};

// The writing end of one service's log. It opens the file only when there is something to write.
class LogFile {
 public:
  LogFile(std::string dir, std::string service, int keep);

  // Comes before each write: makes sure that the open file is the one that now has the log's name.
  Result<FilePosition> prepare();
  // Starts an empty file. Repeating a rotation that was cut short completes it.
  Result<FilePosition> rotate();

  // Opens the file of an interrupted write, and says how many bytes have arrived since `position`. 0 if it
  // cannot be found.
  uint64_t reopen(const FilePosition& position);

  struct WriteFailure {
    Error cause;
    size_t lines = 0;
  };
  // Writes whole lines, of which `arrived` bytes are there already. A failure leaves no torn line.
  std::optional<WriteFailure> append(std::string_view lines, size_t arrived = 0);

  // Calls `prepare`, and returns whether the file system has a free block.
  bool has_space();
  void close() { fd_.reset(); }

 private:
  struct OpenError {
    Error cause;
    bool foreign = false;  // something that we may not write to has the log's name
  };

  Result<std::monostate, OpenError> open(int dir, int flags);
  Result<> shift(int dir) const;

  std::string dir_;
  std::string service_;
  std::string path_;
  int keep_;
  Fd fd_;
  FilePosition position_;
};

}  // namespace kume::logs
