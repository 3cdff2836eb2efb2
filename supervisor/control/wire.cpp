#include "control/wire.h"

#include <algorithm>
#include <array>
#include <boost/json/parse.hpp>

#include "config/units.h"
#include "control/json_writer.h"
#include "logs/timestamp.h"
#include "logs/words.h"

namespace kume::control {
namespace {

namespace json = boost::json;
using Verb = Command::Verb;

struct VerbForm {
  std::string_view name;
  std::array<std::string_view, 3> fields;
};

// In the order of Command::Verb.
constexpr VerbForm kVerbs[] = {
    {"start", {"services", "all"}},
    {"stop", {"services", "all"}},
    {"restart", {"services", "all"}},
    {"scale", {"services", "workers"}},
    {"signal", {"services", "signal", "slot"}},
    {"reload", {"dry_run", "prune"}},
    {"upgrade", {}},
    {"shutdown", {"kill"}},
};

bool takes(Verb verb, std::string_view field) {
  const auto& fields = kVerbs[static_cast<size_t>(verb)].fields;
  return !field.empty() && std::find(fields.begin(), fields.end(), field) != fields.end();
}

std::string text(const json::value& value) { return {value.as_string().data(), value.as_string().size()}; }

std::vector<std::string> texts(const json::value& value) {
  std::vector<std::string> items;
  for (const json::value& item : value.as_array()) items.push_back(text(item));
  return items;
}

std::optional<int> optional_number(const json::object& object, std::string_view name) {
  const json::value* value = object.if_contains(name);
  if (value == nullptr || value->is_null()) return std::nullopt;
  return value->to_number<int>();
}

// Boost.JSON throws where a value is missing or of another type.
template <class T>
Result<T> read_answer(std::string_view source, auto convert) {
  try {
    return convert(json::parse(source));
  } catch (const std::exception&) {
    return error("cannot understand the supervisor's answer; is it of another version?");
  }
}

Result<> read_field(Command& command, std::string_view name, const json::value& value) {
  if (name == "services") {
    if (!value.is_array() || !std::all_of(value.get_array().begin(), value.get_array().end(),
                                          [](const json::value& item) { return item.is_string(); })) {
      return error("\"services\" must be a list of names");
    }
    command.services = texts(value);
  } else if (name == "signal") {
    command.number = KUME_TRY(config::parse_signal(
        value.is_int64() ? std::to_string(value.get_int64()) : (value.is_string() ? text(value) : "")));
  } else if (name == "workers" || name == "slot") {
    if (!value.is_int64() || value.get_int64() < 0 || value.get_int64() > config::kMaxWorkers) {
      return error("\"{}\" must be a whole number from 0 to {}", name, config::kMaxWorkers);
    }
    (name == "slot" ? command.slot.emplace() : command.number) = static_cast<int>(value.get_int64());
  } else if (value.is_bool()) {
    if (name == "all") command.all = value.get_bool();
    if (name == "dry_run") command.dry_run = value.get_bool();
    if (name == "prune") command.prune = value.get_bool();
    if (name == "kill") command.kill = value.get_bool();
  } else {
    return error("\"{}\" must be true or false", name);
  }
  return {};
}

}  // namespace

std::string verb_name(Verb verb) { return std::string(kVerbs[static_cast<size_t>(verb)].name); }

std::optional<Verb> find_verb(std::string_view name) {
  for (size_t i = 0; i < std::size(kVerbs); ++i) {
    if (kVerbs[i].name == name) return static_cast<Verb>(i);
  }
  return std::nullopt;
}

std::string command_json(const Command& command) {
  JsonWriter out;
  const auto put = [&](std::string_view name, const auto& value) {
    if (takes(command.verb, name)) out.field(name, value);
  };
  out.open('{');
  put("services", command.services);
  put("all", command.all);
  put("workers", command.number);
  put("signal", command.number);
  if (command.slot) put("slot", command.slot);
  put("dry_run", command.dry_run);
  put("prune", command.prune);
  put("kill", command.kill);
  return out.close('}').line();
}

Result<Command> parse_command(Verb verb, std::string_view source) {
  boost::system::error_code failure;
  const json::value body = json::parse(source.empty() ? "{}" : source, failure);
  if (!body.is_object()) return error("the body must be a JSON object");
  Command command{.verb = verb};
  for (const auto& field : body.get_object()) {
    const std::string_view name = field.key();
    if (!takes(verb, name)) return error("{} takes no \"{}\"", verb_name(verb), name);
    KUME_TRY(read_field(command, name, field.value()));
  }
  for (const std::string_view name : {"workers", "signal"}) {
    if (takes(verb, name) && !body.get_object().contains(name)) {
      return error("{} needs \"{}\"", verb_name(verb), name);
    }
  }
  if (takes(verb, "services") && command.services.empty() != command.all) {
    return error("{} needs {}", verb_name(verb),
                 takes(verb, "all") ? "either \"services\" or \"all\"" : "\"services\"");
  }
  return command;
}

std::string progress_json(std::string_view line) {
  return JsonWriter().open('{').field("progress", line).close('}').line();
}

std::string outcome_json(const Outcome& outcome) {
  JsonWriter out;
  out.open('{').field("status", outcome.status).field("message", outcome.message);
  out.field("last_lines", outcome.last_lines).field("connections_cut", outcome.connections_cut);
  return out.close('}').line();
}

Result<std::variant<std::string, Outcome>> parse_progress_or_outcome(std::string_view source) {
  using Either = std::variant<std::string, Outcome>;
  return read_answer<Either>(source, [](const json::value& line) -> Either {
    if (const json::value* progress = line.as_object().if_contains("progress")) return text(*progress);
    return Outcome{line.at("status").to_number<int>(), text(line.at("message")), texts(line.at("last_lines")),
                   line.at("connections_cut").to_number<int>()};
  });
}

std::string log_places_json(const std::vector<LogPlace>& places) {
  JsonWriter out;
  out.open('[');
  for (const LogPlace& place : places) {
    out.open('{')
        .field("service", place.service)
        .field("dir", place.dir)
        .field("files", place.files)
        .close('}');
  }
  return out.close(']').line();
}

Result<std::vector<LogPlace>> parse_log_places(std::string_view source) {
  return read_answer<std::vector<LogPlace>>(source, [](const json::value& list) {
    std::vector<LogPlace> places;
    list.at(0);  // the events
    for (const json::value& place : list.as_array()) {
      places.push_back({text(place.at("service")), text(place.at("dir")), place.at("files").as_bool()});
    }
    return places;
  });
}

Result<logs::Record> parse_record(std::string_view source) {
  return read_answer<logs::Record>(source, [&](const json::value& line) -> Result<logs::Record> {
    const json::object& fields = line.as_object();
    if (fields.contains("kind")) return logs::to_record(KUME_TRY(logs::parse_event(source)));
    logs::Record record{.service = text(fields.at("service")),
                        .slot = optional_number(fields, "slot"),
                        .pid = optional_number(fields, "pid"),
                        .text = text(fields.at("text"))};
    if (const json::value* time = fields.if_contains("time"); time != nullptr && time->is_string()) {
      record.time = logs::parse_stamp(text(*time));
    }
    if (const json::value* word = fields.if_contains("stream"); word != nullptr && word->is_string()) {
      record.stream =
          logs::from_word<logs::Stream>(logs::kStreamWords, text(*word)).value_or(logs::Stream::kume);
    }
    return record;
  });
}

Result<std::string> parse_string_field(std::string_view source, std::string_view name) {
  return read_answer<std::string>(source, [&](const json::value& object) { return text(object.at(name)); });
}

}  // namespace kume::control
