#include "monitor/alert_text.h"

#include <unistd.h>

#include <climits>

#include "common/environment.h"
#include "config/text.h"
#include "logs/text.h"
#include "logs/timestamp.h"
#include "net/json_writer.h"

namespace kume::monitor {
namespace {

// So that a name or a message can neither make a link nor call everyone in the channel.
std::string chat_safe(std::string text) {
  for (const auto& [from, to] :
       {std::pair{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"@", "@\u200b"}, {"](", "]\u200b("}})
    text = config::replace_all(text, from, to);
  return text;
}

}  // namespace

std::string host_name() {
  char name[HOST_NAME_MAX + 1] = {};
  return ::gethostname(name, HOST_NAME_MAX) == 0 ? name : "localhost";
}

std::string alert_line(const logs::Record& event) {
  return logs::terminal_safe(
      fmt::format("[{}] {}: {}", host_name(), event.service.empty() ? "kume" : event.service, event.text));
}

std::string webhook_body(const logs::Record& event) {
  std::string json = logs::render_json(event);
  json.back() = ',';
  net::JsonWriter more;
  return json + more.field("host", host_name()).field("text", chat_safe(alert_line(event))).close('}').line();
}

std::string mail_subject(const logs::Record& event) {
  std::string line = alert_line(event);
  line.resize(logs::whole_characters(line, 160));
  return line;
}

std::string mail_body(const logs::Record& event) {
  return fmt::format("{}\r\n\r\nEvent: {}\r\nTime: {}\r\nConfiguration: {}\r\n", alert_line(event),
                     event.kind, logs::stamp(*event.time), logs::terminal_safe(environment("KUME_CONFIG")));
}

}  // namespace kume::monitor
