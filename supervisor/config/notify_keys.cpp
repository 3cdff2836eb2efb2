#include <algorithm>

#include "config/keys.h"
#include "config/text.h"
#include "config/types.h"
#include "config/url.h"

namespace kume::config {
namespace {

using namespace std::chrono_literals;
using namespace types;

Type<std::string> alert_kind() {
  return name_among({"crash", "crash_loop", "unhealthy", "gave_up", "ended", "killed", "cut", "rollout_done",
                     "rollout_failed", "rollback", "reload_failed", "error_rate", "supervisor_lost"});
}

Type<std::string> checked_text(std::string title, Result<> (*check)(const std::string&)) {
  return {text(std::move(title)).shape,
          [check](const Node& node, Reader& reader, std::string& value) -> Result<> {
            value = KUME_TRY(reader.word(node));
            return check(value);
          }};
}

Result<> check_url(const std::string& text) {
  KUME_TRY(parse_notify_url(text));
  return {};
}

Result<> check_mail_address(const std::string& text) {
  const bool plain = std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; }) &&
                     text.find_first_of("<>(),;:\\\"") == std::string::npos;
  const auto parts = split(text, '@');
  if (plain && parts.size() == 2 && !parts[0].empty() && !parts[1].empty()) return {};
  return error("{} is not a plain mail address, such as ops@example.com", quote(text));
}

Result<> check_recipients(const Notify& notify) {
  const Result<NotifyUrl> url = parse_notify_url(notify.url);
  if (!url) return {};  // already reported
  if (url->mail && notify.to.empty()) return error("mail needs \"to\"");
  if (!url->mail && !(notify.to.empty() && notify.from.empty()))
    return error("\"to\" and \"from\" are for mail, whose URL starts with smtp:// or smtps://");
  return {};
}

}  // namespace

Type<Notify> notify_type() {
  static const Table<Notify> table(
      "notify", "Notify keys",
      {
          {"url", &Notify::url, checked_text("URL", check_url), kRequired,
           "A webhook, `https://...`; or a mail server, `smtp://USER:PASSWORD@HOST:PORT` or `smtps://...`."},
          {"on", &Notify::on, list(alert_kind()), described("all but `cut` and `rollout_done`"),
           "The events that are sent."},
          {"to", &Notify::to, list(checked_text("mail address", check_mail_address)), kNone,
           "Who gets the mail."},
          {"from", &Notify::from, checked_text("mail address", check_mail_address),
           described("the first of `to`"), "The mail's sender."},
          {"recover_after", &Notify::recover_after, duration(1s), "30s",
           "A service counts as recovered once it has been well for this long."},
      });
  return {table.shape(), [](const Node& node, Reader& reader, Notify& value) -> Result<> {
            // The usual errors for a scalar, and for an unknown key, would quote the URL.
            const auto has_url_as_key = [](const Node::Entry& entry) {
              return entry.key->text.find('/') != std::string::npos;
            };
            if (node.kind == Node::Kind::scalar || std::ranges::any_of(node.entries, has_url_as_key))
              return error("write each entry as {{url: ...}}");
            table.apply_defaults(reader, value);
            KUME_TRY(table.read(node, reader, value));
            return check_recipients(value);
          }};
}

}  // namespace kume::config
