#include "monitor/history_routes.h"

#include <algorithm>

#include "common/environment.h"
#include "common/latency.h"
#include "config/text.h"
#include "logs/query.h"
#include "logs/timestamp.h"
#include "logs/words.h"

namespace kume::monitor {
namespace {

constexpr const char* kMarkedKinds = "crash,gave_up,killed,rollout_done,rollout_failed,rollback,error_rate";
constexpr int64_t kMarksOfOneKind = 120;
constexpr uint64_t kMostEvents = 1000;

std::string parameter(const net::Exchange& exchange, const std::string& name,
                      const std::string& otherwise = "") {
  const auto found = exchange.parameters.find(name);
  return found != exchange.parameters.end() && !found->second.empty() ? found->second : otherwise;
}

// Takes the parameters that both routes have, and refuses any but those and `others`.
Result<EventQuery> parse_query(const net::Exchange& exchange, std::vector<std::string> others,
                               const char* since, WallTime now) {
  others.insert(others.begin(), {"service", "since", "until"});
  for (const auto& [name, value] : exchange.parameters) {
    if (std::ranges::count(others, name) == 0)
      return error("unknown parameter {}; there are {}", config::quote(name), config::join(others, ", "));
    if (exchange.parameters.count(name) > 1) return error("give {} only once", name);
  }
  EventQuery query{.service = parameter(exchange, "service"), .trusted = exchange.trusted};
  query.since = KUME_TRY(logs::parse_since(parameter(exchange, "since", since), now));
  query.until = KUME_TRY(logs::parse_since(parameter(exchange, "until", "0s"), now));
  if (query.until < query.since) return error("until is earlier than since");
  return query;
}

Result<EventQuery> parse_event_query(const net::Exchange& exchange) {
  EventQuery query =
      KUME_TRY(parse_query(exchange, {"kind", "level", "search", "limit"}, "1970-01-02", WallClock::now()));
  if (query.service.empty()) query.service = "*";
  query.kinds = parameter(exchange, "kind");
  query.search = parameter(exchange, "search");
  const auto level = logs::from_word<logs::Level>(logs::kLevelWords, parameter(exchange, "level", "info"));
  if (!level) return error("level must be info, warning or error");
  query.level = *level;
  const uint64_t limit = whole_number(parameter(exchange, "limit", "200")).value_or(0);
  if (limit < 1 || limit > kMostEvents)
    return error("limit must be a whole number from 1 to {}", kMostEvents);
  query.limit = static_cast<int64_t>(limit);
  return query;
}

void write_point(net::JsonWriter& out, const Point& point) {
  const auto counted = [&](int64_t value) {
    return point.requests >= 0 ? std::optional(value) : std::nullopt;
  };
  const auto ratio = [](int64_t part, int64_t whole) {
    return static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1));
  };
  out.open('{')
      .field("time", logs::stamp(WallTime(std::chrono::milliseconds(point.time_ms))))
      .field("span_s", ratio(point.span_ms, 1000))
      .field("cpu_percent", 100 * ratio(point.cpu_ms, point.span_ms))
      .field("cpu_percent_max", ratio(point.cpu_permille, 10))
      .field("rss_bytes", point.rss_bytes)
      .field("queued", point.queued)
      .field("ready_workers", point.ready_workers)
      .field("restarts", point.restarts)
      .field("requests", counted(point.requests))
      .field("errors", counted(point.errors));
  const auto latency = [&](std::string_view name, std::optional<double> value) {
    out.key(name).verbatim(value ? fmt::format("{:.3f}", *value) : "null");
  };
  latency("latency_p50_ms", percentile(point.latency, 0.5));
  latency("latency_p95_ms", percentile(point.latency, 0.95));
  latency("latency_p99_ms", percentile(point.latency, 0.99));
  latency("latency_p99_max_ms", point.p99_us > 0 ? std::optional(ratio(point.p99_us, 1000)) : std::nullopt);
  out.close('}');
}

void write_events(net::JsonWriter& out, const std::vector<FoundEvent>& events, bool with_counts) {
  out.key("events").open('[');
  for (const FoundEvent& event : events) {
    std::string json = logs::render_json(event.record);
    if (with_counts) json.insert(json.size() - 1, fmt::format(",\"count\":{}", event.count));
    out.verbatim(json);
  }
  out.close(']');
}

void refuse_unreadable(net::Exchange& exchange, const Error& failure) {
  exchange.refuse(503, "the history cannot be read: " + failure.message);
}

}  // namespace

void send_history(net::Exchange& exchange, History& history,
                  const std::function<bool(const std::string&)>& is_running) {
  const WallTime now = WallClock::now();
  Result<EventQuery> query = parse_query(exchange, {}, "1h", now);
  if (!query) return exchange.refuse(400, query.error().message);
  if (query->service.empty()) return exchange.refuse(400, "name a service, as in ?service=web&since=10m");
  const Result<Series> series = history.series(query->service, query->since, query->until, now);
  if (!series) return refuse_unreadable(exchange, series.error());
  if (series->points.empty() && !is_running(query->service))
    return exchange.refuse(404, fmt::format("there is no service {}, and none in the history of that time",
                                            config::quote(query->service)));
  query->kinds = kMarkedKinds;
  query->group_us =
      std::max<int64_t>((query->until - query->since) / kMarksOfOneKind / std::chrono::microseconds(1), 1);
  query->limit = kMostEvents;
  const auto marks = history.events(*query);
  if (!marks) return refuse_unreadable(exchange, marks.error());

  net::JsonWriter out;
  const std::string fault = history.fault();
  out.open('{')
      .field("service", query->service)
      .field("since", logs::stamp(query->since))
      .field("until", logs::stamp(query->until))
      .field("step_s", series->step_ms / 1000)
      .field("fault", fault.empty() ? std::nullopt : std::optional(fault));
  out.key("points").open('[');
  for (const Point& point : series->points) write_point(out, point);
  write_events(out.close(']'), *marks, true);
  exchange.answer(200, net::kJson, out.close('}').line());
}

void send_past_events(net::Exchange& exchange, History& history) {
  Result<EventQuery> query = parse_event_query(exchange);
  if (!query) return exchange.refuse(400, query.error().message);
  const int64_t wanted = query->limit++;
  auto events = history.events(*query);
  if (!events) return refuse_unreadable(exchange, events.error());
  const bool more = std::ssize(*events) > wanted;
  if (more) events->erase(events->begin());
  net::JsonWriter out;
  write_events(out.open('{').field("more", more), *events, false);
  exchange.answer(200, net::kJson, out.close('}').line());
}

}  // namespace kume::monitor
