#include "probes/http.h"

#include <poll.h>

#include <algorithm>
#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>

#include "common/answer_counters.h"
#include "common/percent.h"
#include "config/text.h"

namespace kume::probes {
namespace {

constexpr size_t kMaxHead = size_t{64} << 10;

struct Head {
  std::string path;
  std::vector<std::pair<std::string, std::string>> fields;

  // Escapes only what cannot stand in a request line, so that the user's own escapes arrive as typed.
  void set_path(std::string_view typed) {
    path = (typed.starts_with('/') ? "" : "/") + percent_encode(typed.substr(0, typed.find('#')));
  }
  void set(const std::string& name, const std::string& value) {
    const auto same = [&](const auto& field) { return config::lower(field.first) == config::lower(name); };
    const auto found = std::ranges::find_if(fields, same);
    (found != fields.end() ? *found : fields.emplace_back(name, "")).second = value;
  }
  std::string text() const {
    std::string lines = fmt::format("GET {} HTTP/1.1\r\n", path);
    for (const auto& [name, value] : fields) lines += fmt::format("{}: {}\r\n", name, value);
    return lines + "\r\n";
  }
};

std::string base64(std::string_view bytes) {
  using namespace boost::archive::iterators;
  using Digits = base64_from_binary<transform_width<const char*, 6, 8>>;
  return std::string(Digits(bytes.begin()), Digits(bytes.end())).append((3 - bytes.size() % 3) % 3, '=');
}

Result<Address> address_of_url(std::string_view url, Head& head) {
  constexpr std::string_view kScheme = "http://";
  if (config::lower(url.substr(0, kScheme.size())) != kScheme)
    return error("the target is not a path or an http:// URL");
  url.remove_prefix(kScheme.size());
  const std::string_view authority = url.substr(0, url.find_first_of("/?#"));
  const size_t host_at = authority.rfind('@') + 1;
  const auto login = percent_decode(authority.substr(0, std::max<size_t>(host_at, 1) - 1));
  std::string host = config::lower(authority.substr(host_at));
  if (host.ends_with(":80") || host.ends_with(':')) host.erase(host.rfind(':'));
  if (host.empty() || !login) return error("the target is not a valid URL");
  head.set_path(url.substr(authority.size()));
  head.set("Host", host);
  if (!login->empty())
    head.set("Authorization", "Basic " + base64(*login + (login->find(':') == std::string::npos ? ":" : "")));
  const bool has_port = !host.ends_with(']') && host.find(':') != std::string::npos;
  auto address = parse_target(has_port ? host : host + ":80");
  if (address && address->is_unix()) return error("the target is not a valid URL");
  return address;
}

Result<Address> address_of_listener(const Request& request, Head& head) {
  if (request.listeners.empty()) return error("a path needs a listener to be sent to");
  const Address address = request.listeners.front().reachable();
  head.set_path(request.probe.target);
  head.set("Host", address.is_unix() ? "localhost" : address.text());
  return address;
}

// Only the status counts, so a server is not failed for the form of the rest.
Result<int> parse_status(std::string_view head) {
  const std::string_view rest = config::trim(head.substr(std::min(head.find_first_of(" \t\n"), head.size())));
  const std::string_view digits = rest.substr(0, rest.find_first_of(config::kBlanks));
  const auto status = digits.size() == 3 ? config::to_integer(digits) : std::nullopt;
  if (!status) return error("the answer is not HTTP");
  return static_cast<int>(*status);
}

}  // namespace

Result<Target> http_target(const Request& request) {
  const std::string& target = request.probe.target;
  Head head;
  Address address =
      KUME_TRY(target.starts_with('/') ? address_of_listener(request, head) : address_of_url(target, head));
  head.set("User-Agent", "kume-probe/" KUME_VERSION);
  head.set(std::string(kProbeHeader), "1");
  head.set("Accept", "*/*");
  head.set("Connection", "close");
  for (const auto& [name, value] : request.probe.headers) {
    if ((name + value).find_first_of(std::string_view("\r\n\0", 3)) != std::string::npos) {
      return error("the header {} holds a line break", name);
    }
    head.set(name, value);
  }
  return Target{std::move(address), head.text()};
}

Result<int> read_status(int socket, const Waiter& waiter, TimePoint deadline) {
  std::string head;
  for (size_t received = 0; received < kMaxHead;) {
    if (!waiter.wait(socket, POLLIN, deadline)) return Error{"no answer", ETIMEDOUT};
    char block[4096];
    const ssize_t got = ::recv(socket, block, sizeof block, 0);
    if (got < 0) return errno_error("cannot read the answer");
    if (got == 0) return error("the connection was closed without an answer");
    head.append(block, got);
    received += got;
    while (true) {
      if (!std::string_view("HTTP/").starts_with(head.substr(0, 5))) return error("the answer is not HTTP");
      const size_t end = std::min(head.find("\n\r\n"), head.find("\n\n"));
      if (end == std::string::npos) break;
      const int status = KUME_TRY(parse_status(head));
      if (status >= 200 || status == 101) return status;
      head.erase(0, head.find('\n', end + 1) + 1);
    }
  }
  return error("the head of the answer is longer than {} bytes", kMaxHead);
}

void discard_rest(int socket, const Waiter& waiter) {
  const TimePoint deadline = Clock::now() + std::chrono::seconds(1);
  char block[16384];
  for (int count = 0; count < 256 && waiter.wait(socket, POLLIN, deadline); ++count) {
    if (::recv(socket, block, sizeof block, 0) <= 0) return;
  }
}

}  // namespace kume::probes
