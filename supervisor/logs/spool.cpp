#include "logs/spool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <climits>

#include "logs/capture.h"

namespace kume::logs {
namespace {

// Raise it with any change to the two headers or the sizes below that an older spool does not fit.
constexpr uint64_t kVersion = 1;

constexpr int64_t kAlignment = 64 << 10;  // a multiple of every page size
constexpr int64_t aligned(int64_t size) { return (size + kAlignment - 1) / kAlignment * kAlignment; }

// An unfinished line starts within the first chunk (see `compact`), and another chunk may follow it.
constexpr int64_t kBufferSize = kAlignment + kChunk + kMaxLine + kChunk;
constexpr size_t kMaxTouchedBuffers = 32;

constexpr size_t kTerminalRead = 4096;  // a terminal gives no more at once
constexpr char kUnwritten = '\xff';     // no UTF-8 text holds it

// A store that the compiler may not reorder, so that after a kill it is visible only if all earlier stores
// are.
template <class T>
void publish(T& field, std::type_identity_t<T> value) {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  std::atomic_ref(field).store(value, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

template <size_t Size>
void store_text(char (&field)[Size], std::string_view text) {
  field[text.copy(field, Size - 1)] = '\0';
}

Result<void*> map(int fd, int64_t offset, size_t size) {
  void* memory = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
  if (memory == MAP_FAILED) return errno_error("cannot map the log spool");
  return memory;
}

}  // namespace

struct PipeBuffer::Header {
  struct Span {
    loff_t begin;  // offsets in the spool
    loff_t end;
  };
  uint64_t source;
  int32_t slot;
  int32_t pid;
  int32_t stream;
  uint32_t current;  // of the two spans, so that both ends can move in one store
  Span spans[2];
  char service[NAME_MAX + 1];

  Span& span() { return spans[current]; }
};

struct Spool::Header {
  uint64_t version;
  struct {
    uint64_t length;  // 0 unless a write is under way
    uint64_t buffer;
    int64_t begin;
    int64_t time_ns;
    int64_t format;
    FilePosition position;
    char dir[PATH_MAX];
  } pending;
  uint64_t loss_count;
  struct {
    DropCounts losses;
    char service[NAME_MAX + 1];
  } losses[4096];
  int64_t terminal_read;  // the offset that a read is filling, or 0
};

constexpr int64_t kHeaderSize = aligned(sizeof(Spool::Header));

Result<Fd> create_spool() {
  Fd spool(::memfd_create("kume-spool", MFD_CLOEXEC));
  if (!spool || ::ftruncate(spool.get(), kHeaderSize) != 0 ||
      ::pwrite(spool.get(), &kVersion, sizeof kVersion, 0) < 0) {
    return errno_error("cannot create the log spool");
  }
  return spool;
}

PipeBuffer::PipeBuffer(int spool, int64_t offset, void* memory)
    : spool_(spool), offset_(offset), header_(static_cast<Header*>(memory)) {}

PipeBuffer::~PipeBuffer() { ::munmap(header_, kBufferSize); }

uint64_t PipeBuffer::source() const { return header_->source; }

Record PipeBuffer::origin() const {
  return {.service = header_->service,
          .slot = header_->slot,
          .pid = header_->pid,
          .stream = static_cast<Stream>(header_->stream)};
}

std::string_view PipeBuffer::bytes() const {
  const auto [begin, end] = header_->span();
  return {at(begin), static_cast<size_t>(end - begin)};
}

ssize_t PipeBuffer::fill(int pipe) {
  compact();
  // The kernel itself advances `end`, in the call that empties the pipe. After a read(), a kill could
  // come before the count was stored.
  return ::splice(pipe, nullptr, spool_, &header_->span().end, kChunk, SPLICE_F_NONBLOCK);
}

void PipeBuffer::consume(size_t count) {
  loff_t& begin = header_->span().begin;
  publish(begin, begin + static_cast<loff_t>(count));
}

// Moves the bytes to the front, unless the copy would overwrite the original.
void PipeBuffer::compact() {
  const std::string_view held = bytes();
  char* front = reinterpret_cast<char*>(header_ + 1);
  if (front + held.size() > held.data()) return;
  held.copy(front, held.size());
  const loff_t begin = offset_ + static_cast<loff_t>(sizeof(Header));
  header_->spans[header_->current ^ 1] = {begin, begin + static_cast<loff_t>(held.size())};
  publish(header_->current, header_->current ^ 1);
}

void PipeBuffer::trim() {
  loff_t from = offset_;
  if (source() != 0) {
    compact();
    from = header_->span().end;
  }
  ::fallocate(spool_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, from, offset_ + kBufferSize - from);
  touched_ = false;
}

Result<std::unique_ptr<Spool>> Spool::open(int fd) {
  uint64_t version = 0;
  struct stat status{};
  if (::pread(fd, &version, sizeof version, 0) < 0 || ::fstat(fd, &status) != 0) {
    return errno_error("cannot read the log spool");
  }
  if (version != kVersion || status.st_size < kHeaderSize) {
    return error("the log spool has version {}, and this program reads version {}", version, kVersion);
  }
  auto* header = static_cast<Header*>(KUME_TRY(map(fd, 0, kHeaderSize)));
  std::unique_ptr<Spool> spool(new Spool(fd, header));
  for (int64_t end = kHeaderSize + kBufferSize; end <= status.st_size; end += kBufferSize) {
    PipeBuffer* buffer = KUME_TRY(spool->map_buffer());
    if (buffer->source() != 0) continue;
    buffer->trim();
    spool->free_.push_back(buffer);
  }
  if (header->terminal_read != 0) spool->finish_terminal_read();
  for (auto* entry = header->losses; entry < header->losses + header->loss_count; ++entry) {
    spool->losses_[entry->service] = &entry->losses;
  }
  return spool;
}

Spool::~Spool() { ::munmap(header_, kHeaderSize); }

Result<PipeBuffer*> Spool::map_buffer() {
  const int64_t offset = kHeaderSize + kBufferSize * std::ssize(buffers_);
  void* memory = KUME_TRY(map(fd_, offset, kBufferSize));
  return buffers_.emplace_back(std::make_unique<PipeBuffer>(fd_, offset, memory)).get();
}

PipeBuffer* Spool::acquire(uint64_t source, const Record& origin) {
  if (free_.empty()) {
    if (::ftruncate(fd_, kHeaderSize + kBufferSize * (std::ssize(buffers_) + 1)) != 0) return nullptr;
    const auto made = map_buffer();
    if (!made) return nullptr;
    free_.push_back(*made);
  }
  PipeBuffer* buffer = free_.back();
  free_.pop_back();
  PipeBuffer::Header& header = *buffer->header_;
  header.slot = origin.slot.value_or(0);
  header.pid = origin.pid.value_or(0);
  header.stream = static_cast<int32_t>(origin.stream);
  store_text(header.service, origin.service);
  const loff_t begin = buffer->offset_ + static_cast<loff_t>(sizeof header);
  header.span() = {begin, begin};
  publish(header.source, source);
  return buffer;
}

void Spool::release(PipeBuffer& buffer) {
  publish(buffer.header_->source, 0);
  free_.push_back(&buffer);
  touch(buffer);
}

void Spool::touch(PipeBuffer& buffer) {
  if (buffer.touched_) return;
  if (touched_.size() == kMaxTouchedBuffers) trim();
  buffer.touched_ = true;
  touched_.push_back(&buffer);
}

std::vector<PipeBuffer*> Spool::buffers_in_use() const {
  std::vector<PipeBuffer*> found;
  for (const auto& buffer : buffers_) {
    // Reading a free buffer would bring its page back.
    if (std::find(free_.begin(), free_.end(), buffer.get()) == free_.end()) found.push_back(buffer.get());
  }
  return found;
}

void Spool::trim() {
  for (PipeBuffer* buffer : std::exchange(touched_, {})) buffer->trim();
}

// A kill may come between the read and the store of its count. So the space is first filled with kUnwritten,
// and the next keeper finds the count from where that filler begins.
ssize_t Spool::fill_from_terminal(PipeBuffer& buffer, int terminal) {
  buffer.compact();
  loff_t& end = buffer.header_->span().end;
  char* space = buffer.at(end);
  std::fill_n(space, kTerminalRead, kUnwritten);
  publish(header_->terminal_read, end);
  const ssize_t got = ::read(terminal, space, kTerminalRead);
  if (got > 0) publish(end, end + got);
  publish(header_->terminal_read, 0);
  return got < 0 && errno == EIO ? 0 : got;  // EIO is how a terminal says that its last writer has gone
}

void Spool::finish_terminal_read() {
  const int64_t start = header_->terminal_read;
  PipeBuffer& buffer = *buffers_.at((start - kHeaderSize) / kBufferSize);
  const size_t got = std::string_view(buffer.at(start), kTerminalRead).find_last_not_of(kUnwritten) + 1;
  publish(buffer.header_->span().end, start + static_cast<loff_t>(got));
  publish(header_->terminal_read, 0);
}

void Spool::begin(const PendingWrite& pending) {
  auto& noted = header_->pending;
  noted.buffer = (pending.buffer->offset_ - kHeaderSize) / kBufferSize;
  noted.begin = pending.buffer->header_->span().begin;
  noted.time_ns = std::chrono::nanoseconds(pending.time.time_since_epoch()).count();
  noted.format = static_cast<int64_t>(pending.format);
  noted.position = pending.position;
  store_text(noted.dir, pending.dir);
  publish(noted.length, pending.length);
}

void Spool::finish(PipeBuffer& buffer, size_t length) {
  buffer.consume(length);
  publish(header_->pending.length, 0);
}

std::optional<PendingWrite> Spool::interrupted() const {
  const auto& noted = header_->pending;
  if (noted.length == 0) return std::nullopt;
  PipeBuffer* buffer = buffers_.at(noted.buffer).get();
  const bool consumed = buffer->header_->span().begin != noted.begin;
  return PendingWrite{.buffer = buffer,
                      .length = consumed ? 0 : noted.length,
                      .time = WallTime(std::chrono::nanoseconds(noted.time_ns)),
                      .format = static_cast<config::LogFormat>(noted.format),
                      .dir = noted.dir,
                      .position = noted.position};
}

DropCounts& Spool::losses(const std::string& service) {
  if (const auto known = losses_.find(service); known != losses_.end()) return *known->second;
  if (header_->loss_count == std::size(header_->losses)) return overflow_;
  auto& entry = header_->losses[header_->loss_count];
  store_text(entry.service, service);
  publish(header_->loss_count, header_->loss_count + 1);
  return *(losses_[service] = &entry.losses);
}

}  // namespace kume::logs
