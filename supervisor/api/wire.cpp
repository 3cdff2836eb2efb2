#include "api/wire.h"

#include <algorithm>
#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parse.hpp>

#include "logs/timestamp.h"
#include "logs/words.h"
#include "net/json_writer.h"

namespace kume::api {
namespace {

namespace json = boost::json;

template <class T, template <class...> class Template>
constexpr bool kIs = false;
template <template <class...> class Template, class... Arguments>
constexpr bool kIs<Template<Arguments...>, Template> = true;

// Writes a struct that has `fields`, or any type that such a field may have.
struct Writer {
  bool full = true;
  net::JsonWriter out;

  void operator()(std::string_view name, const auto& value) {
    out.key(name);
    write(value);
  }
  void full_only(std::string_view name, const auto& value) {
    if (full) (*this)(name, value);
  }

  template <class T>
  void write(const T& value) {
    if constexpr (kIs<T, std::optional>) {
      value ? write(*value) : write(std::nullopt);
    } else if constexpr (kIs<T, std::vector>) {
      out.open('[');
      for (const auto& item : value) write(item);
      out.close(']');
    } else if constexpr (requires { T::fields(value, *this); }) {
      out.open('{');
      T::fields(value, *this);
      out.close('}');
    } else if constexpr (std::same_as<T, ExitStatus>) {
      out.value(static_cast<int>(value));
    } else if constexpr (std::is_enum_v<T>) {
      out.value(name_of(value));
    } else if constexpr (std::same_as<T, Duration>) {
      out.value(seconds(value));
    } else if constexpr (std::same_as<T, Milliseconds>) {
      out.value(value.count());
    } else if constexpr (std::same_as<T, WallTime>) {
      out.value(logs::stamp(value));
    } else {
      out.value(value);
    }
  }
};

std::string to_json(const auto& value, bool full = true) {
  Writer writer{full};
  writer.write(value);
  return writer.out.line();
}

// The reverse of Writer. Boost.JSON throws if a value has the wrong type.
struct Reader {
  const json::value& source;
  bool terminal_safe = false;

  void operator()(std::string_view name, auto& value) const {
    const json::value* member = source.as_object().if_contains(name);
    if (member != nullptr && !member->is_null()) Reader{*member, terminal_safe}.read(value);
  }
  void full_only(std::string_view name, auto& value) const { (*this)(name, value); }

  template <class T>
  void read(T& value) const {
    if constexpr (kIs<T, std::optional>) {
      read(value.emplace());
    } else if constexpr (kIs<T, std::vector>) {
      value.reserve(source.as_array().size());
      for (const json::value& item : source.as_array())
        Reader{item, terminal_safe}.read(value.emplace_back());
    } else if constexpr (requires { T::fields(value, *this); }) {
      T::fields(value, *this);
    } else if constexpr (std::same_as<T, ExitStatus>) {
      value = static_cast<ExitStatus>(source.to_number<int>());
    } else if constexpr (std::is_enum_v<T>) {
      value = logs::from_word<T>(names_of(value), source.as_string()).value_or(T::unknown);
    } else if constexpr (std::same_as<T, Duration>) {
      value = std::chrono::round<Duration>(
          std::chrono::duration<double>(std::clamp(source.to_number<double>(), 0.0, 1e9)));
    } else if constexpr (std::same_as<T, Milliseconds>) {
      value = Milliseconds(source.to_number<double>());
    } else if constexpr (std::same_as<T, WallTime>) {
      value = logs::parse_stamp(source.as_string()).value_or(WallTime{});
    } else if constexpr (std::same_as<T, std::string>) {
      value = terminal_safe ? logs::terminal_safe(source.as_string()) : std::string(source.as_string());
    } else if constexpr (std::same_as<T, bool>) {
      value = source.as_bool();
    } else {
      value = source.to_number<T>();
    }
  }
};

template <class T>
T from_json(const json::value& source, bool terminal_safe = false) {
  T value{};
  Reader{source, terminal_safe}.read(value);
  return value;
}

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
