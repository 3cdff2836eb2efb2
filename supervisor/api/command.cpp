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

constexpr int kMostReleasesKept = 40;  // the history must still know those that are to go

struct VerbForm {
  std::string_view name;
  std::array<std::string_view, 4> fields;
};

// The name is empty for a number past the last verb.
VerbForm form_of(Verb verb) {
  switch (verb) {
    case Verb::start:
      return {"start", {"services", "all"}};
    case Verb::stop:
      return {"stop", {"services", "all", "slot"}};
    case Verb::restart:
      return {"restart", {"services", "all", "slot", "parallel"}};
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
    case Verb::deploy:
      return {"deploy", {"dir", "link", "dry_run", "keep"}};
    case Verb::rollback:
      return {"rollback", {"services", "link"}};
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
  } else if (name == "dir" || name == "link") {
    const std::string_view path = value.is_string() ? std::string_view(value.get_string()) : "";
    if (!path.starts_with('/') || path.find('\0') != std::string_view::npos)
      return error("\"{}\" must be an absolute path", name);
    (name == "dir" ? command.dir : command.link) = path;
  } else if (name == "keep") {
    if (!value.is_int64() || value.get_int64() < 2 || value.get_int64() > kMostReleasesKept)
      return error("\"keep\" must be a whole number from 2 to {}, as `rollback` needs the release before",
                   kMostReleasesKept);
    command.keep = static_cast<int>(value.get_int64());
  } else if (name == "workers" || name == "slot") {
    if (!value.is_int64() || value.get_int64() < 0 || value.get_int64() > config::kMaxWorkers) {
      return error("\"{}\" must be a whole number from 0 to {}", name, config::kMaxWorkers);
    }
    (name == "slot" ? command.slot.emplace() : command.number) = static_cast<int>(value.get_int64());
  } else if (value.is_bool()) {
    if (name == "all") command.all = value.get_bool();
    if (name == "dry_run") command.dry_run = value.get_bool();
    if (name == "prune") command.prune = value.get_bool();
    if (name == "parallel") command.parallel = value.get_bool();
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
  if (command.parallel) put("parallel", true);
  put("dir", command.dir);
  if (!command.link.empty()) put("link", command.link);
  if (command.keep) put("keep", command.keep);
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
  for (const std::string_view name : {"workers", "signal", "dir"}) {
    if (takes(verb, name) && !body.get_object().contains(name)) {
      return error("{} needs \"{}\"", verb_name(verb), name);
    }
  }
  if (takes(verb, "services") && verb != Verb::rollback && command.services.empty() != command.all) {
    return error("{} needs {}", verb_name(verb),
                 takes(verb, "all") ? "either \"services\" or \"all\"" : "\"services\"");
  }
  return command;
}

}  // namespace kume::api
