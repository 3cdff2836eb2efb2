#include "net/http_reader.h"

// Beast 1.81 asserts, wrongly, that the end of an empty chunked body does not come a byte at a time.
#define BOOST_DISABLE_ASSERTS
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>

#include "config/text.h"

namespace kume::net {

namespace beast = boost::beast;
using beast::error_code;

struct HttpReader::Message {
  virtual ~Message() = default;
  // Gives how many of the bytes it has used.
  virtual Result<size_t> feed(std::string_view bytes) = 0;
  // False if the message needed more.
  virtual bool feed_end() = 0;
  virtual bool complete() const = 0;

  HttpHead head;
  std::string part;
};

namespace {

Error malformed() { return {"it is not valid HTTP", EBADMSG}; }
Error cut() { return {"closed before the answer was complete", ECONNRESET}; }

template <bool kRequest>
class Parser final : public HttpReader::Message, beast::http::basic_parser<kRequest> {
 public:
  Parser() {
    this->header_limit(2 * HttpReader::kMaxHead);  // head_text enforces the limit, then adds CRs
    this->body_limit(UINT64_MAX);
    this->eager(true);
  }

  Result<size_t> feed(std::string_view bytes) override {
    error_code failure;
    const size_t used = this->put(boost::asio::buffer(bytes.data(), bytes.size()), failure);
    if (failure && failure != beast::http::error::need_more) return malformed();
    return used;
  }
  bool feed_end() override {
    error_code failure;
    this->put_eof(failure);
    return !failure;
  }
  bool complete() const override { return this->is_done(); }

 private:
  using Text = beast::string_view;

  void on_request_impl(beast::http::verb, Text method, Text target, int version, error_code&) override {
    head = {.method = method, .target = target, .http_1_0 = version == 10};
  }
  void on_response_impl(int status, Text, int version, error_code&) override {
    head = {.status = status, .http_1_0 = version == 10};
  }
  void on_field_impl(beast::http::field field, Text name, Text value, error_code& failure) override {
    if (!kRequest && field == beast::http::field::content_type)
      head.content_type = {value.data(), value.size()};
    if (!kRequest) return;
    head.fields.emplace_back(name, value);
    if (head.fields.size() > HttpReader::kMaxFields) failure = beast::http::error::header_limit;
  }
  void on_header_impl(error_code&) override {
    head.keep_alive = this->keep_alive();
    if (const auto length = this->content_length()) head.content_length = *length;
  }
  size_t on_body_impl(Text bytes, error_code&) override {
    part.append(bytes.data(), bytes.size());
    return bytes.size();
  }
  size_t on_chunk_body_impl(uint64_t, Text bytes, error_code& failure) override {
    return on_body_impl(bytes, failure);
  }
  // Only newer Beast has this one, so it cannot say `override`.
  [[maybe_unused]] void on_trailer_field_impl(beast::http::field, Text, Text, error_code&) {}
  void on_body_init_impl(const boost::optional<uint64_t>&, error_code&) override {}
  void on_chunk_header_impl(uint64_t, Text, error_code&) override {}
  void on_finish_impl(error_code&) override {}
};

}  // namespace

std::optional<std::string> HttpHead::field(std::string_view name) const {
  for (const auto& [key, value] : fields) {
    if (beast::iequals(key, {name.data(), name.size()})) return value;
  }
  return std::nullopt;
}

HttpReader::HttpReader(Transport& transport, Side side) : transport_(transport), side_(side) {}
HttpReader::~HttpReader() = default;

// False at the end of the stream.
Result<bool> HttpReader::receive() {
  if (input_.size() > kMaxHead) return malformed();
  char block[16384];
  const ssize_t got = transport_.read(block);
  if (got < 0) return errno_error("cannot receive");
  input_.append(block, got);
  return got > 0;
}

// Beast insists on CRLF, which a request typed into `nc` lacks.
Result<std::string> HttpReader::head_text() {
  const std::string_view start = side_ == Side::requests ? "" : "HTTP/";
  for (size_t searched = 0;;) {
    input_.erase(0, input_.find_first_not_of("\r\n"));
    // Another protocol may never send a blank line.
    if (!input_.empty() && (input_[0] < 'A' || !start.starts_with(input_.substr(0, start.size()))))
      return malformed();
    const size_t end = std::min(input_.find("\n\r\n", searched), input_.find("\n\n", searched));
    if (end != std::string::npos) {
      const size_t size = input_.find('\n', end + 1) + 1;
      const std::string lines = config::replace_all(std::string_view(input_).substr(0, size), "\r\n", "\n");
      input_.erase(0, size);
      return config::replace_all(lines, "\n", "\r\n");
    }
    searched = input_.size() - std::min<size_t>(input_.size(), 2);
    if (!KUME_TRY(receive())) return cut();
  }
}

Result<HttpHead> HttpReader::head() {
  const std::string text = KUME_TRY(head_text());
  if (side_ == Side::requests) {
    message_ = std::make_unique<Parser<true>>();
  } else {
    message_ = std::make_unique<Parser<false>>();
  }
  if (KUME_TRY(message_->feed(text)) != text.size()) return malformed();
  return std::move(message_->head);
}

Result<std::string_view> HttpReader::part() {
  message_->part.clear();
  while (message_->part.empty() && !message_->complete()) {
    const size_t used = input_.empty() ? 0 : KUME_TRY(message_->feed(input_));
    input_.erase(0, used);
    if (used == 0 && !KUME_TRY(receive()) && !message_->feed_end()) return cut();
  }
  return std::string_view(message_->part);
}

Result<std::string> HttpReader::whole_body() {
  std::string body;
  while (!message_->complete()) body += KUME_TRY(part());
  return body;
}

bool HttpReader::each_line(const std::function<void(std::string_view)>& handler) {
  for (std::string line;;) {
    const auto next = part();
    if (!next || next->empty()) return next && line.empty();
    std::string_view rest = *next;
    for (size_t end = 0; (end = rest.find('\n')) != std::string_view::npos; rest.remove_prefix(end + 1)) {
      handler(line.append(rest.substr(0, end)));
      line.clear();
    }
    line += rest;
  }
}

std::string_view reason_phrase(int status) {
  const auto phrase = beast::http::obsolete_reason(static_cast<beast::http::status>(status));
  return {phrase.data(), phrase.size()};
}

}  // namespace kume::net
