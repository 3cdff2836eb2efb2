#include "logs/gzip_file.h"

#include <unistd.h>
#include <zlib.h>

#include <algorithm>

namespace kume::logs {

constexpr size_t kBlock = size_t{4} << 20;

// A zlib stream, and its place in the file.
class GzipFile::Inflater {
 public:
  // If either fails, so does the first `inflate`.
  Inflater() { inflateInit2(&stream_, MAX_WBITS + 16); }
  Inflater(Inflater& other) : offset_(other.offset_), complete_(other.complete_) {
    ::inflateCopy(&stream_, &other.stream_);
  }
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { ::inflateEnd(&stream_); }

  // Appends to `out` until it has `length` bytes, or the file ends.
  Result<> fill(int fd, std::string& out, size_t length) {
    Bytef input[16 << 10];
    Bytef output[64 << 10];
    while (out.size() < length) {
      const ssize_t got = ::pread(fd, input, sizeof input, offset_);
      if (got < 0) return errno_error("reading failed");
      if (got == 0 && complete_) break;
      stream_.next_in = input;
      stream_.avail_in = got;
      stream_.next_out = output;
      stream_.avail_out = std::min(sizeof output, length - out.size());
      const int outcome = ::inflate(&stream_, Z_NO_FLUSH);
      if (outcome == Z_BUF_ERROR) return error("it is cut short");
      if (outcome != Z_OK && outcome != Z_STREAM_END)
        return error("it is damaged ({})", stream_.msg != nullptr ? stream_.msg : "zlib failed");
      offset_ += stream_.next_in - input;
      out.append(reinterpret_cast<const char*>(output), stream_.next_out - output);
      complete_ = outcome == Z_STREAM_END;
      if (complete_) ::inflateReset(&stream_);  // several may follow one another
    }
    return {};
  }

 private:
  z_stream stream_{};
  off_t offset_ = 0;
  bool complete_ = false;
};

GzipFile::GzipFile(int fd, std::string path) : fd_(fd), path_(std::move(path)) {}
GzipFile::~GzipFile() = default;

void GzipFile::forget() {
  starts_.clear();
  current_.reset();
  std::string().swap(content_);
}

// Makes `content_` the first `length` bytes of the block, or of the last block if the file ends before it.
Result<> GzipFile::load(size_t block, size_t length) {
  if (starts_.empty()) starts_.push_back(std::make_unique<Inflater>());
  while (true) {
    if (const size_t nearest = std::min(block, starts_.size() - 1); !current_ || block_ != nearest) {
      current_ = std::make_unique<Inflater>(*starts_[nearest]);
      block_ = nearest;
      content_.clear();
    }
    if (const Result<> filled = current_->fill(fd_, content_, block_ == block ? length : kBlock); !filled) {
      forget();
      return Error{fmt::format("cannot read {}: {}", path_, filled.error().message), EIO};
    }
    if (content_.size() == kBlock && block_ + 1 == starts_.size())
      starts_.push_back(std::make_unique<Inflater>(*current_));
    if (block_ == block || content_.size() < kBlock) return {};
  }
}

Result<std::string> GzipFile::read(uint64_t offset, size_t length) {
  std::string out;
  while (out.size() < length) {
    const uint64_t at = offset + out.size();
    const size_t wanted = length - out.size();
    KUME_TRY(load(at / kBlock, std::min(at % kBlock + wanted, kBlock)));
    if (block_ != at / kBlock || content_.size() <= at % kBlock) break;
    out.append(content_, at % kBlock, wanted);
  }
  return out;
}

Result<uint64_t> GzipFile::size() {
  KUME_TRY(load(SIZE_MAX, 0));
  return block_ * kBlock + content_.size();
}

}  // namespace kume::logs
