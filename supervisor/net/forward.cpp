#include "net/forward.h"

#include "common/clock.h"

namespace kume::net {

Result<> forward(Exchange& exchange, HttpClient& upstream, std::string headers) {
  const bool post = exchange.method == "POST";
  const TimePoint deadline = Clock::now() + std::chrono::seconds(12);
  upstream.expired = [&] { return post ? exchange.client_gone() : Clock::now() > deadline; };
  if (exchange.accepts_json_lines()) headers += fmt::format("Accept: {}\r\n", kJsonLines);
  std::string_view body = exchange.body;
  if (!post || body.empty()) body = post ? "{}" : "";
  const HttpHead head = KUME_TRY(upstream.send({target_text(exchange), headers, body}));
  if (head.content_length) {
    exchange.answer(head.status, head.content_type.c_str(), KUME_TRY(upstream.reader().whole_body()));
    return {};
  }

  upstream.expired = [&] { return exchange.client_gone(); };
  exchange.begin(head.content_type.c_str());
  auto part = upstream.reader().part();
  while (part && !part->empty() && exchange.write(*part)) part = upstream.reader().part();
  // An answer that was cut must not look whole.
  if (!part) ::shutdown(exchange.socket, SHUT_RDWR);
  return {};
}

}  // namespace kume::net
