#include "logs/parse.h"

#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/value.hpp>
#include <charconv>

#include "logs/text.h"
#include "logs/timestamp.h"
#include "logs/words.h"

namespace kume::logs {
namespace {

// The members of a JSON object. Any other text has none.
class Members {
 public:
  explicit Members(std::string_view json) {
    boost::system::error_code failure;
    value_ = boost::json::parse(json, failure);
  }
  std::optional<std::string_view> text(std::string_view key) const {
    const auto* member = find(key);
    if (member == nullptr || !member->is_string()) return std::nullopt;
    return std::string_view(member->get_string());
  }
  std::optional<int64_t> number(std::string_view key) const {
    const auto* member = find(key);
    if (member == nullptr || !member->is_int64()) return std::nullopt;
    return member->get_int64();
  }

 private:
  const boost::json::value* find(std::string_view key) const {
    return value_.is_object() ? value_.get_object().if_contains(key) : nullptr;
  }
  boost::json::value value_;
};

bool take(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

std::optional<int> take_number(std::string_view& text) {
  int number = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
  if (failure != std::errc{}) return std::nullopt;
  text = {end, text.end()};
  return number;
}

std::optional<Record> parse_text(const std::string& service, std::string_view line, bool exact) {
  Record record{.time = parse_stamp(line.substr(0, kStampLength)), .service = service};
  if (!record.time) return std::nullopt;
  line.remove_prefix(kStampLength);
  if (!take(line, " ") || !take(line, service)) return std::nullopt;
  if (take(line, ".")) record.slot = take_number(line);
  if (take(line, "[")) record.pid = take_number(line);
  if (!take(line, record.pid ? "] " : " ")) return std::nullopt;
  const size_t colon = line.find(": ");
  const auto stream = from_word<Stream>(kStreamWords, line.substr(0, colon));
  if (!stream || colon == std::string_view::npos) return std::nullopt;
  record.stream = *stream;
  record.text = unescaped(line.substr(colon + 2));
  if (!exact) record.text = terminal_safe(record.text);
  return record;
}

std::optional<Record> parse_json(const std::string& service, std::string_view line) {
  if (!line.starts_with(R"({"time":")")) return std::nullopt;
  const Members members(line);
  const auto time = parse_stamp(members.text("time").value_or(""));
  const auto stream = from_word<Stream>(kStreamWords, members.text("stream").value_or(""));
  const auto text = members.text("text");
  if (!time || !stream || !text || members.text("service") != service) return std::nullopt;
  return Record{time, service, members.number("slot"), members.number("pid"), *stream, std::string(*text)};
}

}  // namespace

Result<Record> parse_event(std::string_view json) {
  const Members members(json);
  const auto time = parse_stamp(members.text("time").value_or(""));
  const auto level = from_word<Level>(kLevelWords, members.text("level").value_or(""));
  const auto kind = members.text("kind");
  const auto message = members.text("message");
  if (!time || !level || !kind || !message) {
    return error("an event must be a JSON object with a time, level, kind and message");
  }
  return Record{.time = time,
                .service = std::string(members.text("service").value_or("")),
                .slot = members.number("slot"),
                .pid = members.number("pid"),
                .stream = Stream::event,
                .text = std::string(*message),
                .level = *level,
                .kind = std::string(*kind),
                .peak_rss_bytes = members.number("peak_rss_bytes"),
                .limit = std::string(members.text("limit").value_or("")),
                .public_message = std::optional<std::string>(members.text("public_message"))};
}

bool is_json_object(std::string_view text) {
  if (!text.starts_with('{') || terminal_safe(text) != text) return false;
  unsigned char memory[4096];
  boost::json::monotonic_resource resource(memory);
  boost::json::parse_options options;
  --options.max_depth;  // so that the line around it can be read
  boost::system::error_code failure;
  return boost::json::parse(text, failure, &resource, options).is_object();
}

Record parse_line(const std::string& service, std::string_view line, bool exact) {
  if (service.empty()) {
    if (auto event = parse_event(line)) return *std::move(event);
  } else if (auto record =
                 line.starts_with('{') ? parse_json(service, line) : parse_text(service, line, exact)) {
    return *std::move(record);
  }
  return {.service = service, .text = std::string(line)};
}

}  // namespace kume::logs
