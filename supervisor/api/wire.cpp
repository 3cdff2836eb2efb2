#include "api/wire.h"

#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parse.hpp>

#include "api/json_fields.h"

namespace kume::api {
namespace {

namespace json = boost::json;

template <class T>
Result<T> parse_answer(std::string_view text, auto convert) {
  try {
    json::monotonic_resource memory(4 * text.size() + 1024);
    return convert(json::parse(text, &memory));
  } catch (const std::exception&) {
    return error("cannot understand the supervisor's answer; is it of another version?");
  }
}

}  // namespace

std::string status_json(const Status& status, bool full) { return to_json(status, full); }

Result<Status> parse_status(std::string_view json) {
  return parse_answer<Status>(json, [](const json::value& document) {
    document.at("supervisor");  // throws if it is missing
    return from_json<Status>(document, true);
  });
}

std::string progress_json(std::string_view line) {
  return net::JsonWriter().open('{').field("progress", line).close('}').line();
}

std::string outcome_json(const Outcome& outcome) { return to_json(outcome); }

Result<std::variant<std::string, Outcome>> parse_progress_or_outcome(std::string_view json) {
  using Either = std::variant<std::string, Outcome>;
  return parse_answer<Either>(json, [](const json::value& line) -> Either {
    if (line.as_object().contains("status")) return from_json<Outcome>(line);
    return from_json<std::string>(line.at("progress"));
  });
}

std::string log_dirs_json(const std::vector<LogDir>& dirs) { return to_json(dirs); }

Result<std::vector<LogDir>> parse_log_dirs(std::string_view json) {
  return parse_answer<std::vector<LogDir>>(json, [](const json::value& list) {
    list.at(0);  // throws if the entry for the events is missing
    return from_json<std::vector<LogDir>>(list);
  });
}

std::string monitor_settings_json(const MonitorSettings& settings) { return to_json(settings); }

Result<MonitorSettings> parse_monitor_settings(std::string_view json) {
  return parse_answer<MonitorSettings>(
      json, [](const json::value& all) { return from_json<MonitorSettings>(all); });
}

Result<logs::Record> parse_record(std::string_view json) {
  return parse_answer<logs::Record>(json, [&](const json::value& line) -> Result<logs::Record> {
    if (line.as_object().contains("kind")) return logs::parse_event(json);
    logs::Record record{.text = from_json<std::string>(line.at("text"))};
    std::optional<std::string> stream;
    const Reader read{line};
    read("time", record.time);
    read("service", record.service);
    read("slot", record.slot);
    read("pid", record.pid);
    read("stream", stream);
    if (stream)
      record.stream = logs::from_word<logs::Stream>(logs::kStreamWords, *stream).value_or(logs::Stream::kume);
    return record;
  });
}

Result<std::string> parse_string_field(std::string_view json, std::string_view name) {
  return parse_answer<std::string>(
      json, [&](const json::value& object) { return from_json<std::string>(object.at(name)); });
}

}  // namespace kume::api
