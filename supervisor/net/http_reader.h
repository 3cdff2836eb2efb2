#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "net/transport.h"

namespace kume::net {

struct HttpHead {
  std::string method;  // of a request
  std::string target;
  int status = 0;  // of a response
  std::string content_type;
  bool http_1_0 = false;
  bool keep_alive = false;
  std::optional<uint64_t> content_length;
  std::vector<std::pair<std::string, std::string>> fields;  // of a request

  // The first of that name, in any case.
  std::optional<std::string> field(std::string_view name) const;
};

// Reads one HTTP/1 message after another. An error's code is EBADMSG for what is not HTTP or is over a limit,
// EAGAIN for a timeout, and any other for a stream that was cut.
class HttpReader {
 public:
  enum class Side { requests, responses };
  static constexpr size_t kMaxHead = size_t{1} << 20;  // also of a chunk's size line, and of the trailers
  static constexpr size_t kMaxFields = 100;            // of a request

  HttpReader(Transport& transport, Side side);
  ~HttpReader();

  // The last message's body must have been read.
  Result<HttpHead> head();
  // The next part of the body, valid until the next call; empty at its end.
  Result<std::string_view> part();
  Result<std::string> whole_body();
  // Calls `handler` for each line of the body, without its newline. False if the body was cut.
  bool each_line(const std::function<void(std::string_view)>& handler);
  // Whether bytes have arrived that belong to no message read so far.
  bool has_extra_bytes() const { return !input_.empty(); }

  struct Message;

 private:
  Result<bool> receive();
  Result<std::string> head_text();

  Transport& transport_;
  Side side_;
  std::string input_;
  std::unique_ptr<Message> message_;
};

std::string_view reason_phrase(int status);

}  // namespace kume::net
