#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "http/message.h"

namespace kume::http {

inline constexpr size_t kMaxHead = size_t{16} * 1024;  // also of a chunk's size line, and of the trailers
inline constexpr size_t kMaxBody = size_t{64} * 1024;
inline constexpr size_t kMaxMessage = 8 * kMaxBody;  // on the wire, chunk framing included

// Reads one request after another from a stream of bytes.
class Parser {
 public:
  struct Refusal {
    int status;
    std::string_view code;
  };
  struct Step {
    size_t used = 0;  // bytes not to be passed again; the rest must be, with whatever follows them
    bool complete = false;
    bool wants_continue = false;     // the client awaits "100 Continue"; reported once
    std::optional<Refusal> refusal;  // the stream cannot be read any further
  };

  Parser();
  ~Parser();

  Step feed(std::string_view bytes);
  // Valid from a complete step until the next feed.
  const Request& request() const { return request_; }
  // Whether part of a request has been fed.
  bool midway() const;

 private:
  class Message;
  Request request_;
  std::unique_ptr<std::optional<Message>> message_;
};

}  // namespace kume::http
