#include "preload/framing.h"

#include <algorithm>
#include <charconv>
#include <cstring>

namespace kume::preload {
namespace {

using Part = Scanner::Part;
using Length = Scanner::Length;

enum class Side { request, response };

constexpr uint32_t kTrackedRequests = 32;  // the bits of Conversation::bodiless
constexpr char kTlsHandshake = 0x16;
// The header of the PROXY protocol, version 2: CR LF CR LF, this, two bytes, a length, and that many more.
constexpr std::string_view kProxySignature{"\0\r\nQUIT\n", 8};

std::string_view first(std::string_view text, size_t count) {
  text.remove_suffix(text.size() - std::min(count, text.size()));
  return text;
}

std::string_view trimmed(std::string_view text) {
  const auto blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && blank(text.back())) text.remove_suffix(1);
  return text;
}

// Removes the lower-case `prefix` from `text`, where it may be in any case. With a literal's length known,
// the compiler compares whole words.
template <size_t Size>
[[gnu::always_inline]] inline bool take(std::string_view& text, const char (&prefix)[Size]) {
  constexpr size_t kLength = Size - 1;
  constexpr size_t kWord = std::min<size_t>(kLength, 8);
  if (text.size() < kLength) return false;
#pragma GCC unroll 4
  for (size_t next = 0; next < kLength; next += kWord) {
    const size_t at = std::min(next, kLength - kWord);  // the last word overlaps the one before
    uint64_t found = 0, wanted = 0, lower = 0;
    std::memcpy(&found, text.data() + at, kWord);
    std::memcpy(&wanted, prefix + at, kWord);
    std::memset(&lower, 0x20, kWord);
    if ((found | lower) != wanted) return false;
  }
  text.remove_prefix(kLength);
  return true;
}

// Reads the digits that start `text`, and removes them.
template <class Number>
bool take_number(std::string_view& text, Number& number, int base) {
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  text.remove_prefix(end - text.data());
  return failure == std::errc{};
}

// Advances one side of a conversation.
class StreamParser {
 public:
  StreamParser(Conversation& conversation, Side side, StatusObserver observer = nullptr)
      : all_(conversation),
        side_(side),
        own_(side == Side::request ? all_.request : all_.response),
        observer_(observer) {}

  void feed(std::string_view bytes) {
    if (bytes.empty()) return;
    if (all_.protocol == Protocol::unknown) all_.protocol = Protocol::http;
    while (!bytes.empty() && all_.protocol == Protocol::http) {
      if (own_.part == Part::proxy_head) {
        bytes.remove_prefix(pass_proxy_head(bytes[0]));
      } else {
        bytes.remove_prefix(in_payload() ? pass_payload(bytes.size()) : pass_line(bytes));
      }
    }
    count_request_reply();
  }

  void skip(size_t count) {
    if (count == 0) return;
    if (all_.protocol == Protocol::unknown) all_.protocol = Protocol::streaming;
    if (all_.protocol == Protocol::http && (!in_payload() || pass_payload(count) < count)) {
      all_.protocol = Protocol::streaming;
    }
    count_request_reply();
  }

 private:
  void count_request_reply() {
    if (all_.protocol != Protocol::request_reply) return;
    if (side_ == Side::request) {
      all_.asked = all_.answered + 1;
    } else {
      all_.answered = all_.asked;
    }
  }

  void not_http() {
    const bool was_http = all_.declared_http || all_.response.status != 0;
    all_.protocol = was_http ? Protocol::streaming : Protocol::request_reply;
  }

  bool in_payload() const {
    return own_.part == Part::body || own_.part == Part::chunk || own_.part == Part::until_close ||
           own_.part == Part::proxy_body;
  }

  size_t pass_proxy_head(char byte) {
    if (own_.held < kProxySignature.size() && byte != kProxySignature[own_.held]) {
      not_http();
      return 0;
    }
    own_.remaining = (own_.remaining << 8 | static_cast<uint8_t>(byte)) & 0xFFFF;
    if (++own_.held < kProxySignature.size() + 4) return 1;
    own_.held = 0;
    own_.part = own_.remaining > 0 ? Part::proxy_body : Part::start_line;
    return 1;
  }

  size_t pass_payload(size_t count) {
    if (own_.part == Part::until_close) return count;
    count = std::min<uint64_t>(count, own_.remaining);
    own_.remaining -= count;
    if (own_.remaining > 0) return count;
    if (own_.part == Part::chunk) {
      own_.part = Part::chunk_end;
    } else {
      end_message();
    }
    return count;
  }

  // Passes over whole fields in one go, as they nearly always come. Gives 0 if there is none.
  size_t pass_fields(std::string_view bytes) {
    size_t at = 0;
    while (all_.protocol == Protocol::http && bytes.size() - at >= 2) {
      if (bytes[at] == '\r' && bytes[at + 1] == '\n') {
        end_head();
        return at + 2;
      }
      const size_t end = bytes.find('\n', at);
      if (end == std::string_view::npos || end - at < 2) break;
      // Most fields show by their first letter that they have no bearing here.
      if (const char letter = bytes[at] | 0x20; letter == 'c' || letter == 't' || letter == 'k')
        on_field({bytes.data() + at, std::min(end - at, Scanner::kLineSize)});
      at = end + 1;
    }
    return at;
  }

  size_t pass_line(std::string_view bytes) {
    if (own_.part == Part::fields && own_.held == 0) {
      if (const size_t passed = pass_fields(bytes); passed > 0) return passed;
    }
    if (own_.part == Part::start_line && own_.held == 0) {
      if (side_ == Side::request && (bytes[0] == '\r' || bytes[0] == '\n')) return 1;
      begin_message(bytes[0]);
      if (all_.protocol != Protocol::http || own_.part == Part::proxy_head) return 0;
    }
    const size_t end = bytes.find('\n');
    std::string_view line = first(bytes, std::min(end, Scanner::kLineSize));
    if (own_.held > 0 || end == std::string_view::npos) {
      const size_t held = std::min<size_t>(own_.held, Scanner::kLineSize);
      line = first(line, Scanner::kLineSize - held);
      std::memcpy(own_.line + held, line.data(), line.size());
      line = {own_.line, held + line.size()};
      own_.held = line.size();
      if (end == std::string_view::npos) return bytes.size();
      own_.held = 0;
    }
    on_line(line);
    return end + 1;
  }

  void begin_message(char letter) {
    if (letter == kTlsHandshake) {
      all_.protocol = Protocol::streaming;
    } else if (side_ == Side::response) {
      if (letter != 'H' || all_.asked == all_.answered) not_http();
    } else if (letter >= 'A' && letter <= 'Z') {
      ++all_.asked;
    } else if (letter == kProxySignature[0] && all_.asked == 0) {
      own_.part = Part::proxy_head;
    } else {
      not_http();
    }
  }

  // A line of kLineSize bytes may have been cut short.
  void on_line(std::string_view line) {
    const bool blank = line.empty() || line == "\r";
    switch (own_.part) {
      case Part::start_line:
        own_.part = Part::fields;
        own_.length = Length::unstated;
        own_.events = false;
        own_.probe = false;
        return side_ == Side::request ? on_request_line(line) : on_status_line(line);
      case Part::fields:
        return blank ? end_head() : on_field(line);
      case Part::chunk_size:
        if (!take_number(line, own_.remaining, 16)) return not_http();
        own_.part = own_.remaining > 0 ? Part::chunk : Part::trailers;
        return;
      case Part::chunk_end:
        if (!blank) return not_http();
        own_.part = Part::chunk_size;
        return;
      default:
        if (blank) end_message();
    }
  }

  void on_request_line(std::string_view line) {
    if (line.starts_with("PROXY ")) {  // the PROXY protocol, version 1, which gets no answer
      --all_.asked;
      return end_message();
    }
    const bool head = line.starts_with("HEAD ");
    const bool forgets = all_.asked - all_.answered > kTrackedRequests && (head || all_.bodiless != 0);
    if (forgets || line.starts_with("CONNECT ") || line.starts_with("PRI "))
      all_.protocol = Protocol::streaming;
    const uint32_t bit = 1U << (all_.asked - 1) % kTrackedRequests;
    all_.bodiless = head ? all_.bodiless | bit : all_.bodiless & ~bit;
  }

  void on_status_line(std::string_view line) {
    if (!line.starts_with("HTTP/1.1 ") && !line.starts_with("HTTP/1.0 ")) return not_http();
    line.remove_prefix(9);
    if (!take_number(line, own_.status, 10)) return not_http();
    if (own_.status == 101) all_.protocol = Protocol::streaming;
    if (own_.status >= 200 && observer_ != nullptr) observer_(all_);
  }

  void on_field(std::string_view line) {
    const bool whole = line.size() < Scanner::kLineSize;
    if (take(line, "content-length:")) {
      line = trimmed(line);
      if (!whole || !take_number(line, own_.remaining, 10) || !line.empty()) return not_http();
      if (own_.length == Length::unstated) own_.length = Length::stated;
    } else if (take(line, "content-type:")) {
      line = trimmed(line);
      own_.events = take(line, "text/event-stream");
    } else if (take(line, "kume-probe:")) {  // kProbeHeader
      own_.probe = true;
    } else if (take(line, "transfer-encoding:")) {
      constexpr char kChunked[] = "chunked";
      line = trimmed(line);
      line.remove_prefix(line.size() - std::min(line.size(), sizeof kChunked - 1));
      own_.length = whole && take(line, kChunked) ? Length::chunked : Length::until_close;
      if (side_ == Side::request && own_.length != Length::chunked) not_http();
    }
  }

  void end_head() {
    if (side_ == Side::response) {
      if (own_.status < 200) {
        own_.part = Part::start_line;
        return;
      }
      const bool asked_head = (all_.bodiless >> all_.answered % kTrackedRequests & 1) != 0;
      if (asked_head || own_.status == 204 || own_.status == 304) return end_message();
      if (own_.length == Length::unstated) own_.length = Length::until_close;
    }
    if (own_.length == Length::chunked) {
      own_.part = Part::chunk_size;
    } else if (own_.length == Length::until_close) {
      own_.part = Part::until_close;
    } else if (own_.length == Length::stated && own_.remaining > 0) {
      own_.part = Part::body;
    } else {
      end_message();
    }
  }

  void end_message() {
    own_.part = Part::start_line;
    if (side_ == Side::request) return;
    all_.told_to_close = false;
    ++all_.answered;
  }

  Conversation& all_;
  Side side_;
  Scanner& own_;
  StatusObserver observer_;
};

bool is_keep_alive_field(std::string_view line) {
  if (take(line, "keep-alive:")) return true;
  if (!take(line, "connection:")) return false;
  line = trimmed(line);
  return (take(line, "keep-alive") || take(line, "close")) && line.empty();
}

}  // namespace

void Conversation::received(std::string_view bytes) { StreamParser(*this, Side::request).feed(bytes); }
void Conversation::sent(std::string_view bytes, StatusObserver observer) {
  StreamParser(*this, Side::response, observer).feed(bytes);
}
void Conversation::received_unseen(size_t count) { StreamParser(*this, Side::request).skip(count); }
void Conversation::sent_unseen(size_t count) { StreamParser(*this, Side::response).skip(count); }

bool Conversation::in_last_head() const {
  return protocol == Protocol::http && asked - answered == 1 &&
         (response.part == Part::start_line || response.part == Part::fields);
}

bool Conversation::is_streaming() const {
  return protocol == Protocol::streaming || (protocol == Protocol::http && asked != answered &&
                                             response.events && response.part != Part::start_line);
}

bool Conversation::awaits_status_line() const {
  const bool in_head = request.part == Part::fields || (request.part == Part::start_line && request.held > 0);
  return protocol == Protocol::http && asked - answered > (in_head ? 1U : 0U) &&
         response.part == Part::start_line && !request.probe;
}

bool Conversation::cut_by_closing() const {
  return protocol == Protocol::http && awaits_answer() && response.part != Part::until_close;
}

Rewrite add_connection_close(Conversation conversation, std::string_view bytes, char* out) {
  Rewrite rewrite;
  bool added = false;
  const auto put = [&](std::string_view text) {
    std::memcpy(out + rewrite.size, text.data(), text.size());
    rewrite.size += text.size();
  };
  while (conversation.in_last_head()) {
    const Scanner& response = conversation.response;
    const bool before_field = response.part == Part::fields && response.held == 0 && response.status >= 200;
    if (before_field && !added && !conversation.told_to_close) {
      put(kConnectionClose);
      added = true;
    }
    const size_t end = bytes.find('\n');
    if (end == std::string_view::npos) break;
    const std::string_view line = first(bytes, end + 1);
    if (!(added && is_keep_alive_field(line))) put(line);
    conversation.sent(line);
    rewrite.replaced += line.size();
    bytes.remove_prefix(line.size());
  }
  return added ? rewrite : Rewrite{};
}

}  // namespace kume::preload
