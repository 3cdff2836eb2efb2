#include "api/command.h"

#include <algorithm>
#include <array>
#include <boost/json/parse.hpp>
#include <boost/json/value_to.hpp>

#include "config/spec.h"
#include "config/units.h"
#include "net/json_writer.h"

namespace kume::api {
namespace {

namespace json = boost::json;
using Verb = Command::Verb;

struct VerbForm {
  std::string_view name;
  std::array<std::string_view, 3> fields;
};

// The name is empty for a number past the last verb.
VerbForm form_of(Verb verb) {
  switch (verb) {
    case Verb::start:
      return {"start", {"services", "all"}};
    case Verb::stop:
      return {"stop", {"services", "all"}};
    case Verb::restart:
      return {"restart", {"services", "all"}};
    case Verb::scale:
      return {"scale", {"services", "workers"}};
    case Verb::signal:
      return {"signal", {"services", "signal", "slot"}};
    case Verb::reload:
      return {"reload", {"dry_run", "prune"}};
    case Verb::upgrade:
      return {"upgrade", {}};
    case Verb::shutdown:
      return {"shutdown", {"kill"}};
  }
  return {};
}

bool takes(Verb verb, std::string_view field) {
  return !field.empty() && std::ranges::count(form_of(verb).fields, field) > 0;
}

Result<> read_field(Command& command, std::string_view name, const json::value& value) {
  if (name == "services") {
    if (!value.is_array() || !std::all_of(value.get_array().begin(), value.get_array().end(),
                                          [](const json::value& item) { return item.is_string(); })) {
      return error("\"services\" must be a list of names");
    }
    command.services = json::value_to<std::vector<std::string>>(value);
  } else if (name == "signal") {
    command.number = KUME_TRY(
        config::parse_signal(value.is_int64() ? std::to_string(value.get_int64())
                                              : (value.is_string() ? std::string(value.get_string()) : "")));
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

std::string verb_name(Verb verb) { return std::string(form_of(verb).name); }

std::optional<Verb> find_verb(std::string_view name) {
  for (int number = 0;; ++number) {
    const auto verb = static_cast<Verb>(number);
    if (form_of(verb).name.empty()) return std::nullopt;
    if (form_of(verb).name == name) return verb;
  }
}

std::string command_json(const Command& command) {
  net::JsonWriter out;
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

}  // namespace kume::api
