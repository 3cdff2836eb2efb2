#include "logs/record.h"

#include "logs/colours.h"
#include "logs/parse.h"
#include "logs/text.h"
#include "logs/timestamp.h"
#include "logs/words.h"

namespace kume::logs {
namespace {

void append_painted(std::string& out, std::string_view text, int colour) {
  if (colour != 0) out += fmt::format("\x1b[{}m", colour);
  append_terminal_safe(out, text);
  if (colour != 0) out += "\x1b[0m";
}

int service_colour(std::string_view service) {
  constexpr int kColours[] = {36, 32, 35, 34, 96, 92, 95, 94};  // red and yellow are kept for trouble
  return kColours[std::hash<std::string_view>{}(service) % std::size(kColours)];
}

int kind_colour(const Record& record) {
  constexpr int kByLevel[] = {1, 33, 31};
  if (record.stream == Stream::event) return kByLevel[static_cast<int>(record.level)];
  return record.stream == Stream::out ? 2 : 33;
}

// Builds an object member by member, with the escapes that keep it safe for a terminal.
class JsonLine {
 public:
  void add(std::string_view key, std::optional<std::string_view> text) {
    start(key, text ? "\"" : "null");
    if (!text) return;
    append_json_escaped(out_, *text);
    out_ += '"';
  }
  void add(std::string_view key, std::optional<int64_t> number) {
    start(key, number ? std::to_string(*number) : "null");
  }
  void add_nested(std::string_view text) { append_nested_json(out_, text); }
  std::string finish() { return std::move(out_ += '}'); }

 private:
  void start(std::string_view key, std::string_view value) {
    out_.append(out_.empty() ? "{\"" : ",\"").append(key).append("\":").append(value);
  }
  std::string out_;
};

}  // namespace

Record to_record(Event event) {
  return {.time = event.time,
          .service = std::move(event.service),
          .slot = event.slot,
          .pid = event.pid,
          .stream = Stream::event,
          .text = std::move(event.message),
          .level = event.level,
          .kind = std::string(name_of(event.kind)),
          .peak_rss_bytes = event.peak_rss_bytes,
          .limit = std::move(event.limit),
          .public_message = std::move(event.public_message)};
}

std::string label(const Record& record, bool colour) {
  std::string who = record.service.empty() ? "kume" : record.service;
  const bool event = record.stream == Stream::event;  // its message names the worker
  if (record.slot && !event) who.append(".").append(std::to_string(*record.slot));
  if (record.pid && !event) who.append("[").append(std::to_string(*record.pid)).append("]");
  std::string out;
  append_painted(out, who, colour ? service_colour(record.service) : 0);
  if (record.stream != Stream::unknown) {
    out += ' ';
    append_painted(out, event ? record.kind : kStreamWords[static_cast<int>(record.stream)],
                   colour ? kind_colour(record) : 0);
  }
  return out += ": ";
}

std::string render_text(const Record& record, bool colour) {
  std::string out;
  if (record.time) {
    append_painted(out, local_stamp(*record.time), colour ? 2 : 0);
    out += ' ';
  }
  out += label(record, colour);
  std::string_view text = record.text;
  if (text.ends_with('\r')) text.remove_suffix(1);
  append_coloured(out, text, colour);
  return out;
}

std::string render_json(const Record& record) {
  using Text = std::optional<std::string_view>;
  const bool event = record.stream == Stream::event;
  JsonLine line;
  line.add("time", record.time ? Text(stamp(*record.time)) : Text());
  if (event) {
    line.add("level", kLevelWords[static_cast<int>(record.level)]);
    line.add("kind", record.kind);
  }
  line.add("service", record.service);
  line.add("slot", record.slot);
  line.add("pid", record.pid);
  if (!event) {
    const bool known = record.stream != Stream::unknown;
    line.add("stream", known ? Text(kStreamWords[static_cast<int>(record.stream)]) : Text());
  }
  line.add(event ? "message" : "text", record.text);
  if (!event) line.add_nested(record.text);
  if (record.peak_rss_bytes) line.add("peak_rss_bytes", record.peak_rss_bytes);
  if (!record.limit.empty()) line.add("limit", record.limit);
  return line.finish();
}

void append_nested_json(std::string& out, std::string_view text) {
  if (text.ends_with('\r')) text.remove_suffix(1);
  if (is_json_object(text)) out.append(R"(,"json":)").append(text);
}

std::string to_json(const Event& event) {
  std::string json = render_json(to_record(event));
  if (!event.public_message) return json;
  json.replace(json.size() - 1, 1, R"(,"public_message":")");
  append_json_escaped(json, *event.public_message);
  return json + "\"}";
}

}  // namespace kume::logs
