#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "common/result.h"

namespace kume::logs {

// Reads a gzip file's content at any offset. It holds one block of that, and the decompressor's state at the
// start of each block that it has passed, which is about 1% of the content.
class GzipFile {
 public:
  // The fd is borrowed, and `path` is for errors.
  GzipFile(int fd, std::string path);
  ~GzipFile();

  // Fewer than `length` bytes only at the end.
  Result<std::string> read(uint64_t offset, size_t length);
  // It decompresses whatever has not been read yet.
  Result<uint64_t> size();
  // Frees all that it holds.
  void forget();

 private:
  class Inflater;

  Result<> load(size_t block, size_t length);

  int fd_;
  std::string path_;
  std::vector<std::unique_ptr<Inflater>> starts_;  // by block
  std::unique_ptr<Inflater> current_;              // at the end of `content_`
  size_t block_ = 0;
  std::string content_;  // the start of that block
};

}  // namespace kume::logs
