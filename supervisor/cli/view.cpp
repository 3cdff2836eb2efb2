#include "cli/view.h"

#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parse.hpp>
#include <utility>

#include "logs/text.h"
#include "logs/timestamp.h"

namespace kume::cli {
namespace {

namespace json = boost::json;

// An object's members. One that is null or missing, as from another version, reads as empty or zero.
class Fields {
 public:
  explicit Fields(const json::value& object) : object_(object.as_object()) {}

  const json::value* find(std::string_view name) const {
    const json::value* value = object_.if_contains(name);
    return value != nullptr && !value->is_null() ? value : nullptr;
  }
  template <class T>
  std::optional<T> maybe(std::string_view name) const {
    const json::value* value = find(name);
    return value != nullptr ? std::optional(value->to_number<T>()) : std::nullopt;
  }
  template <class T = int>
  T number(std::string_view name) const {
    return maybe<T>(name).value_or(0);
  }
  bool flag(std::string_view name) const { return find(name) != nullptr && find(name)->as_bool(); }
  std::string text(std::string_view name) const { return find(name) != nullptr ? safe(*find(name)) : ""; }
  template <class T>
  std::vector<T> list(std::string_view name, T (*convert)(const json::value&)) const {
    std::vector<T> items;
    if (const json::value* array = find(name)) {
      for (const json::value& item : array->as_array()) items.push_back(convert(item));
    }
    return items;
  }

  static std::string safe(const json::value& text) { return logs::terminal_safe(text.as_string()); }

 private:
  const json::object& object_;
};

View::Worker worker_from(const json::value& source) {
  const Fields fields(source);
  View::Worker worker{.slot = fields.number("slot"),
                      .pid = fields.maybe<int>("pid"),
                      .state = fields.text("state"),
                      .generation = fields.number("generation"),
                      .restarts = fields.number("restarts"),
                      .failures = fields.number("failures"),
                      .uptime_s = fields.number<double>("uptime_s"),
                      .cpu_percent = fields.number<double>("cpu_percent"),
                      .rss_bytes = fields.number<uint64_t>("rss_bytes"),
                      .retry_in_s = fields.maybe<double>("retry_in_s")};
  if (worker.state == "ready" && fields.flag("blocked")) worker.state = "blocked";
  if (const json::value* part = fields.find("last_exit")) {
    const Fields exit(*part);
    worker.last_exit = {exit.text("reason"), exit.number<double>("ago_s"),
                        exit.list("last_lines", Fields::safe), exit.text("hint")};
  }
  if (const json::value* part = fields.find("figures")) {
    const Fields figures(*part);
    worker.figures = {figures.number<uint64_t>("requests"), figures.number<uint64_t>("connections"),
                      figures.number<uint64_t>("pool_queue"),
                      std::max(figures.number<double>("loop_lag_ms"), figures.number<double>("busy_ms"))};
  }
  return worker;
}

std::vector<std::string> notes_from(const Fields& service) {
  std::vector<std::string> notes;
  if (const json::value* part = service.find("rollout")) {
    const Fields rollout(*part);
    notes.push_back(fmt::format("rollout of generation {}: {}, {} of {}", rollout.number("generation"),
                                rollout.text("stage"), rollout.number("done"), rollout.number("total")));
  }
  if (service.flag("stopped_by_command")) notes.emplace_back("stopped by command");
  if (service.number("wanted") != service.number("configured")) {
    notes.push_back(fmt::format("scaled to {} (the file says {})", service.number("wanted"),
                                service.number("configured")));
  }
  if (const auto next = logs::parse_stamp(service.text("next_run"))) {
    notes.push_back("next run " + logs::local_stamp(*next).substr(0, sizeof "2027-01-02 09:55" - 1));
  }
  if (const auto lost = service.number<uint64_t>("dropped_lines"))
    notes.push_back(fmt::format("{} log lines dropped", lost));
  if (std::string note = service.text("note"); !note.empty()) notes.push_back(std::move(note));
  return notes;
}

View::Service service_from(const json::value& source) {
  const Fields fields(source);
  View::Service service{.name = fields.text("name"),
                        .state = fields.text("state"),
                        .as_configured = fields.flag("as_configured"),
                        .listen = fields.list("listen", Fields::safe),
                        .queued = fields.number("queued"),
                        .wanted = fields.number("wanted"),
                        .dropped_lines = fields.number<uint64_t>("dropped_lines"),
                        .notes = notes_from(fields),
                        .workers = fields.list("workers", worker_from)};
  int counted = -1;  // a slot has two workers while one replaces the other
  for (const View::Worker& worker : service.workers) {
    if (worker.state != "ready" && worker.state != "blocked") continue;
    if (std::exchange(counted, worker.slot) != worker.slot) ++service.ready;
  }
  return service;
}

}  // namespace

Result<View> parse_view(std::string_view source) {
  try {
    json::monotonic_resource memory(4 * source.size() + 1024);
    const json::value document = json::parse(source, &memory);
    const Fields supervisor(document.at("supervisor"));
    return View{.pid = supervisor.number("pid"),
                .version = supervisor.text("version"),
                .state = supervisor.text("state"),
                .uptime_s = supervisor.number<double>("uptime_s"),
                .upgrades = supervisor.number("upgrades"),
                .services = Fields(document).list("services", service_from)};
  } catch (const std::exception& failure) {
    return error("cannot understand the supervisor's status: {}", failure.what());
  }
}

}  // namespace kume::cli
