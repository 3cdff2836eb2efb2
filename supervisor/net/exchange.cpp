#include "net/exchange.h"

#include <poll.h>

#include "common/address.h"
#include "config/text.h"

namespace kume::net {

// Over TCP, a client that has left looks like one that has only finished sending.
bool Exchange::client_gone() const {
  const auto address = local_address(socket);
  pollfd state{.fd = socket, .events = static_cast<short>(address && address->is_unix() ? 0 : POLLRDHUP)};
  return ::poll(&state, 1, 0) > 0;
}

bool Exchange::accepts_json_lines() const {
  return header("Accept").value_or("").find(kJsonLines) != std::string::npos;
}

void Exchange::refuse(int status, std::string_view why) {
  answer(status, kJson, JsonWriter().open('{').field("error", why).close('}').line());
}

bool Exchange::take_head(std::string_view target, uint64_t content_length) {
  constexpr size_t kMaxTarget = size_t{16} << 10;
  constexpr size_t kMaxBody = size_t{64} << 10;
  if (target.size() > kMaxTarget) return refuse(400, "the target is over the limit of 16 KiB"), false;
  auto parsed = parse_target(target);
  if (!parsed) return refuse(400, "a % in the target must be written %25"), false;
  static_cast<Target&>(*this) = *std::move(parsed);
  if (header("Transfer-Encoding")) return refuse(411, "send the body with a Content-Length"), false;
  if (content_length > kMaxBody) return refuse(413, "the body is over the limit of 64 KiB"), false;
  return true;
}

bool Exchange::expects_continue() const {
  return config::lower(header("Expect").value_or("")) == "100-continue";
}

void Exchange::set_common_headers(const char* type) {
  set_header("Content-Type", type);
  set_header("Cache-Control", "no-store");
  set_header("X-Content-Type-Options", "nosniff");
  set_header("Cross-Origin-Resource-Policy", "same-origin");
}

}  // namespace kume::net
