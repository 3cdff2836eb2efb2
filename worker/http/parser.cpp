#include "http/parser.h"

// Beast 1.81 asserts, wrongly, that the end of an empty chunked body does not come a byte at a time.
#define BOOST_DISABLE_ASSERTS
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/error.hpp>

#include "common/answer_counters.h"

namespace kume::http {
namespace {

namespace beast = boost::beast;
using beast::error_code;
using BeastError = beast::http::error;
using Text = beast::string_view;

constexpr Parser::Refusal kMalformed{400, "bozuk_istek"};
constexpr Parser::Refusal kBodyTooLarge{413, "govde_buyuk"};
constexpr Parser::Refusal kTargetTooLong{414, "yol_uzun"};
constexpr Parser::Refusal kUnknownExpectation{417, "beklenti"};
constexpr Parser::Refusal kHeadTooLarge{431, "baslik_buyuk"};
constexpr Parser::Refusal kUnknownCoding{501, "kodlama"};
constexpr Parser::Refusal kUnknownVersion{505, "surum"};

std::string_view path_of(std::string_view target) {
  target = target.substr(0, target.find('?'));
  const size_t scheme_end = target.starts_with('/') ? std::string_view::npos : target.find("://");
  if (scheme_end == std::string_view::npos) return target;
  const size_t slash = target.find('/', scheme_end + 3);
  return slash == std::string_view::npos ? "/" : target.substr(slash);
}

// Beast has one error for a request line that ends badly and for one that names another version.
bool names_other_version(std::string_view bytes) {
  const std::string_view line = bytes.substr(0, bytes.find('\n'));
  const size_t at = line.rfind(" HTTP/");
  return at != std::string_view::npos && at + 6 < line.size() && line[at + 6] != '1';
}

}  // namespace

// Beast's parser for one request, with the checks that it leaves to its user.
class Parser::Message final : public beast::http::basic_parser<true> {
 public:
  explicit Message(Request& request) : request_(request) {
    header_limit(kMaxHead + 1);  // feed() counts for itself, as Beast counts anew on each call
    body_limit(kMaxBody);
    request_.method.clear();
    request_.authorization.clear();
    request_.forwarded_for.clear();
    request_.is_probe = false;
    if (!request_.body.empty()) std::string().swap(request_.body);
  }

  Step feed(std::string_view bytes) {
    Step step;
    while (!is_done() && step.used < bytes.size()) {
      // Beast consumes a head, a chunk's size line or the trailers only as they end, and sets no bound on
      // the last two: showing it a window bounds them all.
      const size_t window = is_header_done() ? kMaxHead : kMaxHead - size_;
      const std::string_view shown = bytes.substr(step.used, window);
      error_code failure;
      const size_t used = put(boost::asio::buffer(shown.data(), shown.size()), failure);
      step.used += used;
      size_ += used;
      if (size_ > kMaxMessage) return {.refusal = kBodyTooLarge};
      if (failure == BeastError::need_more) {
        if (shown.size() == window) return {.refusal = overflow(shown)};
        break;
      }
      if (failure) return {.refusal = explain(failure, shown)};
    }
    step.complete = is_done();
    step.wants_continue = is_header_done() && std::exchange(expects_continue_, false) && !is_done();
    return step;
  }

 private:
  Refusal overflow(std::string_view shown) const {
    if (is_header_done()) return kBodyTooLarge;
    return size_ == 0 && shown.find('\n') == std::string_view::npos ? kTargetTooLong : kHeadTooLarge;
  }

  Refusal explain(const error_code& failure, std::string_view shown) const {
    if (failure == BeastError::body_limit) return kBodyTooLarge;
    // Newer Beast has bounds of its own for trailers and for a chunk's size line.
    if (failure == BeastError::header_limit) return is_header_done() ? kBodyTooLarge : kHeadTooLarge;
    const bool unended = shown.find('\n', 2) == std::string_view::npos;  // past the last chunk's CRLF
    if (failure == BeastError::bad_chunk_extension && unended) return kBodyTooLarge;
    if (failure == BeastError::bad_version && names_other_version(shown)) return kUnknownVersion;
    return refusal_;
  }

  void refuse(Refusal refusal, error_code& failure) {
    refusal_ = refusal;
    failure = BeastError::bad_value;
  }

  void on_request_impl(beast::http::verb /*verb*/, Text method, Text target, int version,
                       error_code& /*failure*/) override {
    request_.method.append(method.data(), method.size());
    request_.path = path_of({target.data(), target.size()});
    request_.http_1_0 = version == 10;
  }

  void on_field_impl(beast::http::field name, Text spelling, Text value, error_code& failure) override {
    using beast::http::field;
    if (in_body_) return;  // a trailer
    if (name == field::host) {
      ++hosts_;
    } else if (std::string_view(spelling.data(), spelling.size()) == kProbeHeader) {
      request_.is_probe = true;
    } else if (name == field::authorization) {
      if (!request_.authorization.empty()) return refuse(kMalformed, failure);
      request_.authorization.assign(value.data(), value.size());
    } else if (name == field::transfer_encoding) {
      // Beast reads a request in any other coding as having no body, and its body as the next request.
      if (!chunked() || request_.http_1_0) return refuse(kMalformed, failure);
      if (!beast::iequals(value, "chunked")) return refuse(kUnknownCoding, failure);
    } else if (name == field::expect) {
      if (!beast::iequals(value, "100-continue")) return refuse(kUnknownExpectation, failure);
      expects_continue_ = !request_.http_1_0;
    } else if (beast::iequals(spelling, "x-forwarded-for")) {
      if (!request_.forwarded_for.empty()) request_.forwarded_for += ',';
      request_.forwarded_for.append(value.data(), value.size());
    }
  }

  void on_header_impl(error_code& failure) override {
    if (hosts_ > 1 || (hosts_ == 0 && !request_.http_1_0)) return refuse(kMalformed, failure);
    request_.keep_alive = keep_alive();
    in_body_ = true;
  }

  size_t on_body_impl(Text part, error_code& /*failure*/) override {
    request_.body.append(part.data(), part.size());
    return part.size();
  }
  size_t on_chunk_body_impl(uint64_t /*remaining*/, Text part, error_code& failure) override {
    return on_body_impl(part, failure);
  }

  // Newer Beast sends trailers here. The older has no such function, so this cannot say `override`.
  [[maybe_unused]] void on_trailer_field_impl(beast::http::field /*name*/, Text /*spelling*/, Text /*value*/,
                                              error_code& /*failure*/) {}
  void on_response_impl(int, Text, int, error_code&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, error_code&) override {}
  void on_chunk_header_impl(uint64_t, Text, error_code&) override {}
  void on_finish_impl(error_code&) override {}

  Request& request_;
  Refusal refusal_ = kMalformed;
  size_t size_ = 0;
  int hosts_ = 0;
  bool in_body_ = false;
  bool expects_continue_ = false;
};

Parser::Parser() : message_(std::make_unique<std::optional<Message>>()) {}
Parser::~Parser() = default;

bool Parser::midway() const { return message_->has_value(); }

Parser::Step Parser::feed(std::string_view bytes) {
  size_t blank = 0;
  if (!midway()) {
    blank = bytes.find_first_not_of("\r\n");  // some clients end a body with an extra line break
    if (blank == std::string_view::npos) return {.used = bytes.size()};
    message_->emplace(request_);
  }
  Step step = (*message_)->feed(bytes.substr(blank));
  step.used += blank;
  if (step.complete) message_->reset();
  return step;
}

}  // namespace kume::http
