#include "runtime/state/migration.h"

#include "keeper/codec.h"

namespace kume::runtime {
namespace {

namespace json = boost::json;
using keeper::codec::parse;

// Positions in core::Ending.
constexpr int kUnknown = 0;
constexpr int kCode = 1;
constexpr int kSignal = 2;
constexpr int kMigrated = 11;

void rename(json::value& value, std::initializer_list<std::pair<const char*, const char*>> names) {
  for (const auto& [from, to] : names) {
    json::value moved = std::move(value.as_object()[from]);
    value.as_object()[to] = std::move(moved);
  }
}

// Format 1 told fds apart by their position. A check before an upgrade has none.
os::NamedFds name_fds(os::NamedFds& fds, size_t first, const std::vector<std::string>& names) {
  os::NamedFds named;
  for (const std::string& name : names) {
    if (auto fd = fds.extract(std::to_string(first++))) named[name] = std::move(fd.mapped());
  }
  return named;
}

void migrate_exit(json::value& exit) {
  if (exit.is_null()) return;
  const json::string& kind = exit.at("kind").as_string();
  const json::value& number = exit.at("value");
  json::array how = kind == "code"      ? json::array{kCode, json::object{{"code", number}}}
                    : kind == "signal"  ? json::array{kSignal, json::object{{"signal", number}}}
                    : kind == "unknown" ? json::array{kUnknown, json::object{}}
                                        : json::array{kMigrated, json::object{{"words", exit.at("reason")}}};
  exit.as_object()["how"] = std::move(how);
}

void migrate_slot(json::value& slot) {
  rename(slot, {{"incumbent", "current"},
                {"successor", "replacement"},
                {"vacancy", "restart"},
                {"lost_to", "restart_cause"}});
  migrate_exit(slot.as_object()["last_exit"]);
  for (const char* role : {"current", "replacement"}) {
    if (!slot.at(role).is_null()) rename(slot.at(role), {{"condemned", "unhealthy"}});
  }
}

// The state of a service now holds the settings of those generations that run another program.
void migrate_release(json::value& release, const keeper::Records& old, keeper::Records& records) {
  const json::value spec = release.at("spec");
  const std::string name(spec.at("name").as_string());
  json::array listeners;
  for (const json::value& listen : spec.at("process").at("listen").as_array()) {
    for (auto each = old.lower_bound("listener/"); each != old.end() && each->first.starts_with("listener/");
         ++each) {
      if (each->second.value.find(json::serialize(listen.at("address"))) != std::string::npos)
        listeners.push_back(parse(each->second.value));
    }
  }
  release.as_object()["service"] = name;
  release.as_object()["process"] = spec.at("process");
  release.as_object()["listeners"] = std::move(listeners);

  const auto current = old.find("spec/" + name);
  if (current == old.end() || parse(current->second.value).at("process") == spec.at("process")) return;
  json::value state = parse(records.at("state/" + name).value);
  state.as_object()
      .emplace("other_specs", json::object{})
      .first->value()
      .as_object()[json::serialize(release.at("generation"))] = spec;
  records.at("state/" + name).value = json::serialize(state);
}

// Its one record becomes three, each with its own fds.
void migrate_process(const json::value& process, os::NamedFds& fds, keeper::Records& records) {
  const auto has = [&](const char* flag) {
    return process.as_object().contains(flag) && process.at(flag).as_bool();
  };
  const auto id = process.at("id").to_number<uint32_t>();
  const bool preloaded = has("has_lease");
  keeper::Record& notify = records[keeper::notify_key(id)];
  notify.value = has("said_ready") ? keeper::kSaidReady : "";
  if (has("has_second_notify")) notify.fds = name_fds(fds, fds.size() - 1, {"notify"});
  notify.fds.merge(name_fds(fds, 2, {preloaded ? "library" : "notify"}));
  if (has("has_channel")) notify.fds.merge(name_fds(fds, preloaded ? 4 : 3, {keeper::kChannel}));
  records[keeper::process_key(id)].fds = name_fds(fds, 0, {"out", "err"});
  if (!preloaded) return;
  os::NamedFds& session = records[fmt::format("preload/{}", id)].fds = name_fds(fds, 3, {"session"});
  for (size_t i = 0, count = fds.size(); i < count; ++i)
    session.merge(name_fds(fds, i + (has("has_channel") ? 5 : 4), {fmt::format("private{}", i)}));
}

// Keys come in alphabetical order, so each service's header comes before its releases.
void migrate(const std::string& key, keeper::Records& old, keeper::Records& records) {
  const std::string kind = key.substr(0, key.find('/'));
  os::NamedFds& fds = old.at(key).fds;
  if (kind == "events") return records[keeper::kEventsKey].fds.merge(name_fds(fds, 0, {"read", "write"}));
  if (kind == "spool") return records[keeper::kEventsKey].fds.merge(name_fds(fds, 0, {"spool"}));
  if (kind == "state_lock") return void(records[key].fds = name_fds(fds, 0, {"file"}));

  json::value value = parse(old.at(key).value);
  std::string new_key = key;
  if (kind == "format") {
    value = 2;
  } else if (kind == "root") {
    new_key = "supervisor";
    const bool shutting_down = value.at("shutting_down").as_bool();
    records["cluster"].value = json::serialize(json::object{
        {"settings", value.at("config")}, {"exit_status", shutting_down ? json::value(0) : json::value()}});
  } else if (kind == "header") {
    new_key = "state" + key.substr(kind.size());
    json::object& state = value.as_object();
    json::value& rejection = state["rejection"];
    migrate_exit(rejection);
    if (!rejection.is_null()) {
      const json::value* in_reload = state.if_contains("rejected_in_reload");
      rejection = json::object{{"exit", rejection},
                               {"generation", state.at("last_generation")},
                               {"in_reload", in_reload != nullptr && in_reload->as_bool()}};
    }
  } else if (kind == "slot") {
    migrate_slot(value);
  } else if (kind == "release") {
    migrate_release(value, old, records);
    records[key].fds = name_fds(fds, 0, {"program"});
  } else if (kind == "listener") {
    records[key].fds = name_fds(fds, 0, {"socket", "directory", "node"});
  } else if (kind == "process") {
    migrate_process(value, fds, records);
  }
  records[new_key].value = json::serialize(value);
}

}  // namespace

Result<keeper::Records> migrate_from_format_1(keeper::Records old) {
  keeper::Records records;
  for (const auto& [key, record] : old) {
    try {
      migrate(key, old, records);
    } catch (const std::exception& failure) {
      return error("{}: {}", key, failure.what());
    }
  }
  return records;
}

}  // namespace kume::runtime
