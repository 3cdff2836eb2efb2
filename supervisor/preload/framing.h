#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

// Follows both directions of a connection just closely enough to know whether an answer is owed, and where
// an HTTP/1.1 response's head lies. All zero bytes are the state of a new connection.
namespace kume::preload {

enum class Protocol : uint8_t {
  unknown,  // nothing has passed yet
  http,
  request_reply,  // not HTTP; whatever is read is taken to await an answer
  streaming,  // upgraded, encrypted, multiplexed or not understood: only its closing shows that it is done
};

// One direction's place in its current message.
struct Scanner {
  enum class Part : uint8_t {
    start_line,
    fields,
    body,
    chunk_size,
    chunk,
    chunk_end,
    trailers,
    until_close,
    proxy_head,
    proxy_body
  };
  enum class Length : uint8_t { unstated, stated, chunked, until_close };
  static constexpr size_t kLineSize = 48;

  uint64_t remaining;  // of the body or chunk
  uint16_t status;
  Part part;
  Length length;
  uint8_t held;  // bytes in `line`, which keeps the start of a line that has not ended
  char line[kLineSize];
  bool events;  // the response is a stream of server-sent events
  bool probe;   // the request is one of Kume's own
};

struct Conversation;
// Is called for each final response, as soon as its status line has passed.
using StatusObserver = void (*)(const Conversation& conversation);

// One thread may read the connection while another writes it: under HTTP, each member has one writer.
struct Conversation {
  uint32_t asked;     // requests begun
  uint32_t answered;  // responses completed
  uint32_t bodiless;  // a bit for each of the last 32 requests, set for HEAD
  Protocol protocol;
  bool declared_http;  // by the listener's configuration
  bool told_to_close;  // the current response has been given `Connection: close`
  bool opaque;         // the configuration forbids any change to its bytes
  Scanner request;
  Scanner response;

  void received(std::string_view bytes);
  void sent(std::string_view bytes, StatusObserver observer = nullptr);
  // For bytes that pass without being seen, as with sendfile and splice.
  void received_unseen(size_t count);
  void sent_unseen(size_t count);

  // Whether the next bytes sent belong to the head of the last response that is owed.
  bool in_last_head() const;
  bool between_requests() const { return request.part == Scanner::Part::start_line && request.held == 0; }
  bool has_sent_nothing() const {
    return protocol == Protocol::http && response.status == 0 && response.held == 0;
  }
  // Whether it is of a kind that has no end of its own, as a WebSocket or an event stream.
  bool is_streaming() const;
  // Whether the client waits for an answer, or for the rest of one.
  bool awaits_answer() const { return asked != answered && !is_streaming(); }
  // Whether the head of an HTTP request of a user has arrived, and its final answer has not begun.
  bool awaits_status_line() const;
  // Whether closing now would cut an HTTP response short. Not so for one that is delimited by the close.
  bool cut_by_closing() const;
};

inline constexpr std::string_view kConnectionClose = "Connection: close\r\n";

struct Rewrite {
  size_t replaced = 0;  // leading bytes of the original; 0 if it must be sent as it is
  size_t size = 0;      // of what replaces them
};

// Copies the part of a response head that starts `bytes` to `out`, with `Connection: close` in place of any
// keep-alive fields. `out` needs room for `bytes` and kConnectionClose.
Rewrite add_connection_close(Conversation conversation, std::string_view bytes, char* out);

}  // namespace kume::preload
