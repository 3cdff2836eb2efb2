#pragma once

#include <vector>

#include "net/http_reader.h"

namespace kume::net {

// A stream that gives out its bytes `piece` at a time, and then ends.
class Recorded final : public Transport {
 public:
  Recorded(std::string_view bytes, size_t piece) : rest_(bytes), piece_(piece) {}

  ssize_t read(std::span<char> buffer) override {
    const size_t size = rest_.copy(buffer.data(), std::min(buffer.size(), piece_));
    rest_.remove_prefix(size);
    return static_cast<ssize_t>(size);
  }
  bool write(std::string_view /*bytes*/) override { return false; }

 private:
  std::string_view rest_;
  size_t piece_;
};

// Each whole message as `TARGET-OR-STATUS BODY`, and last what ended the stream: "cut" or "malformed".
inline std::vector<std::string> read_all(std::string_view bytes, size_t piece, HttpReader::Side side) {
  Recorded stream(bytes, piece);
  HttpReader reader(stream, side);
  for (std::vector<std::string> found;;) {
    const Result<HttpHead> head = reader.head();
    const Result<std::string> body = head ? reader.whole_body() : head.error();
    if (!body) {
      found.emplace_back(body.error().code == EBADMSG ? "malformed" : "cut");
      return found;
    }
    found.push_back((head->target.empty() ? std::to_string(head->status) : head->target) + " " + *body);
  }
}

}  // namespace kume::net
