#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "logs/log_file.h"
#include "logs/record.h"

// The spool is shared memory that holds output between the pipes and the log files. The keeper, which uses
// it, may be killed between any two instructions, so each change takes effect with a single store, or inside
// a system call.
namespace kume::logs {

inline constexpr size_t kMaxLine = size_t{1} << 20;  // a longer one is cut into pieces of this size
inline constexpr size_t kChunk = size_t{256} << 10;  // the most that leaves a pipe in one turn

// Holds what has left one pipe and is not yet in a log. A pipe has a buffer only while there is any.
class PipeBuffer {
 public:
  PipeBuffer(int spool, int64_t offset, void* memory);
  PipeBuffer(const PipeBuffer&) = delete;
  PipeBuffer& operator=(const PipeBuffer&) = delete;
  ~PipeBuffer();

  uint64_t source() const;  // 0 in a free buffer
  Record origin() const;    // without time or text
  std::string_view bytes() const;

  // Moves up to kChunk bytes here from the pipe, and returns as read() does. `bytes` must be no longer
  // than kMaxLine.
  ssize_t fill(int pipe);
  void consume(size_t count);

 private:
  friend class Spool;
  struct Header;
  char* at(int64_t offset) const { return reinterpret_cast<char*>(header_) + (offset - offset_); }
  void compact();
  void trim();

  int spool_;
  int64_t offset_;
  Header* header_;
  bool touched_ = false;  // it may hold pages that it no longer needs
};

// Lines that one service could not write.
struct DropCounts {
  uint64_t file;
  uint64_t console;
  uint64_t unreported;  // of `file`, those not yet reported by a note in the log
};

// A write of the first `length` bytes of a buffer, in enough detail to make the very same output again.
struct PendingWrite {
  PipeBuffer* buffer = nullptr;
  size_t length = 0;
  WallTime time;
  config::LogFormat format = config::LogFormat::text;
  std::string_view dir;
  FilePosition position;
};

class Spool {
 public:
  static Result<std::unique_ptr<Spool>> open(int fd);
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool();

  // Null if memory has run out.
  PipeBuffer* acquire(uint64_t source, const Record& origin);
  void release(PipeBuffer& buffer);
  std::vector<PipeBuffer*> buffers_in_use() const;
  // `touch` marks a buffer as possibly holding unneeded pages, and `trim` frees those pages. `touch` calls
  // `trim` once many are marked.
  void touch(PipeBuffer& buffer);
  void trim();

  // As PipeBuffer::fill, for the master of a pseudo-terminal, which cannot be spliced into a file.
  ssize_t fill_from_terminal(PipeBuffer& buffer, int terminal);

  // Call these around each write to a log. If the keeper is killed between them, `interrupted` returns the
  // write to the next keeper. `finish` consumes `length` bytes.
  void begin(const PendingWrite& pending);
  void finish(PipeBuffer& buffer, size_t length);
  std::optional<PendingWrite> interrupted() const;

  DropCounts& losses(const std::string& service);
  const std::map<std::string, DropCounts*>& all_losses() const { return losses_; }

  struct Header;

 private:
  Spool(int fd, Header* header) : fd_(fd), header_(header) {}
  Result<PipeBuffer*> map_buffer();
  void finish_terminal_read();

  int fd_;
  Header* header_;
  std::vector<std::unique_ptr<PipeBuffer>> buffers_;
  std::vector<PipeBuffer*> free_;
  std::vector<PipeBuffer*> touched_;
  std::map<std::string, DropCounts*> losses_;
  DropCounts overflow_{};  // for services past the table's end
};

}  // namespace kume::logs
