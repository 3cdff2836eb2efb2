#include "config/url.h"

#include <arpa/inet.h>

#include <algorithm>

#include "common/environment.h"
#include "common/percent.h"
#include "config/text.h"

namespace kume::config {
namespace {

struct Scheme {
  std::string_view prefix;
  bool mail;
  bool tls;
  uint16_t port;
};
constexpr Scheme kSchemes[] = {{"https://", false, true, 443},
                               {"http://", false, false, 80},
                               {"smtps://", true, true, 465},
                               {"smtp://", true, false, 587}};

Result<> read_login(std::string_view login, NotifyUrl& url) {
  const size_t colon = std::min(login.find(':'), login.size());
  const auto user = percent_decode(login.substr(0, colon));
  const auto password = percent_decode(login.substr(std::min(colon + 1, login.size())));
  if (!user || !password) return error("a % in the user or password must be written %25");
  url.user = *user;
  url.password = *password;
  return {};
}

Result<> read_authority(std::string_view authority, NotifyUrl& url) {
  url.authority = authority;
  if (const size_t colon = authority.rfind(':');
      colon != std::string_view::npos && !authority.ends_with(']')) {
    const uint64_t port = whole_number(authority.substr(colon + 1)).value_or(0);
    if (port == 0 || port > UINT16_MAX)
      return error("its port must be from 1 to 65535; in a password, write / as %2F, ? as %3F and # as %23");
    url.port = static_cast<uint16_t>(port);
    authority = authority.substr(0, colon);
  }
  const bool bracketed = authority.starts_with('[') && authority.ends_with(']');
  url.host = lower(bracketed ? authority.substr(1, authority.size() - 2) : authority);
  const char* allowed = bracketed ? "0123456789abcdef:." : "0123456789abcdefghijklmnopqrstuvwxyz.-_";
  if (url.host.empty() || url.host.find_first_not_of(allowed) != std::string::npos)
    return error("it needs a host's name or address");
  return {};
}

}  // namespace

bool NotifyUrl::is_loopback() const {
  in_addr v4{};
  if (::inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == 127;
  return host == "localhost" || host == "::1";
}

Result<NotifyUrl> parse_notify_url(std::string_view text) {
  if (!std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; }))
    return error("blanks and characters beyond ASCII must be written as %XX");
  const auto* scheme = std::ranges::find_if(
      kSchemes, [&](const Scheme& each) { return lower(text).starts_with(each.prefix); });
  if (scheme == std::end(kSchemes)) return error("it must start with https://, smtp:// or smtps://");
  NotifyUrl url{.mail = scheme->mail, .tls = scheme->tls, .port = scheme->port};
  text = text.substr(0, text.find('#')).substr(scheme->prefix.size());
  std::string_view authority = text.substr(0, text.find_first_of("/?"));
  url.target = text.substr(authority.size());
  if (!url.target.starts_with('/')) url.target.insert(0, "/");
  if (const size_t at = authority.rfind('@'); at != std::string_view::npos) {
    KUME_TRY(read_login(authority.substr(0, at), url));
    authority.remove_prefix(at + 1);
  }
  KUME_TRY(read_authority(authority, url));
  if (url.mail && url.target != "/") return error("a mail server's URL has no path or query");
  if (!url.mail && !url.tls && !url.is_loopback())
    return error("http:// would show the URL and the alerts to the network; use https://");
  return url;
}

}  // namespace kume::config
