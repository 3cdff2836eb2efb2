#include "proxy/stats.h"

#include <algorithm>

#include "config/text.h"
#include "proxy/names.h"

namespace kume::proxy {
namespace {

// One line of the CSV table.
struct Row {
  const std::map<std::string_view, size_t>& columns;
  std::vector<std::string_view> cells;

  std::string_view text(std::string_view column) const {
    const auto found = columns.find(column);
    return found != columns.end() && found->second < cells.size() ? cells[found->second] : "";
  }
  uint64_t number(std::string_view column) const { return config::to_integer(text(column)).value_or(0); }
  bool enabled() const { return !text("status").starts_with("MAINT"); }
};

uint64_t less(uint64_t a, uint64_t b) { return a - std::min(a, b); }

// A backend's row follows those of its servers. What went through the waiting server passed the backend
// twice.
Traffic traffic_of(const Row& backend, const Traffic& twice,
                   const std::map<std::string, ServerStats>& servers) {
  Traffic traffic;
  traffic.requests = less(backend.number("stot"), twice.requests);
  traffic.errors = less(backend.number(backend.text("mode") == kTcp ? "econ" : "hrsp_5xx"), twice.errors);
  for (const auto& [name, server] : servers) traffic.active += server.active;
  traffic.waiting = less(backend.number("scur"), traffic.active);
  traffic.active = less(traffic.active, twice.active);
  traffic.latency_ms = static_cast<double>(backend.number("rtime"));
  return traffic;
}

AnswerCount answers_of(const Row& server) {
  AnswerCount count{.errors = server.number("hrsp_5xx")};
  for (const std::string_view column : {"hrsp_2xx", "hrsp_3xx", "hrsp_4xx", "hrsp_other"})
    count.good += server.number(column);
  return count;
}

}  // namespace

void AnswerCount::operator+=(const AnswerCount& other) {
  good += other.good;
  errors += other.errors;
}

AnswerCount AnswerCount::advance_to(const AnswerCount& reading) {
  const AnswerCount added{less(reading.good, good), less(reading.errors, errors)};
  *this += added;
  return added;
}

void OpenRequests::add(const OpenRequests& other, int sign) {
  unanswered += sign * other.unanswered;
  dropped += sign * other.dropped;
  active += sign * other.active;
}

OpenRequests ServerStats::open_requests() const {
  return {static_cast<int64_t>(requests - answers.total()), static_cast<int64_t>(unanswered),
          static_cast<int64_t>(active)};
}

void Traffic::add(const Traffic& other) {
  requests += other.requests;
  errors += other.errors;
  active += other.active;
  waiting += other.waiting;
  if (requests > 0)
    latency_ms +=
        (other.latency_ms - latency_ms) * static_cast<double>(other.requests) / static_cast<double>(requests);
}

Result<Stats> parse_stats(std::string_view answer) {
  const size_t start = answer.find("# pxname,");
  if (start == std::string_view::npos || !answer.ends_with("\n\n"))
    return error("its statistics were cut short");
  const std::vector<std::string_view> lines = config::split(answer.substr(start + 2), '\n');
  std::map<std::string_view, size_t> columns;
  for (const std::string_view column : config::split(lines[0], ',')) columns.emplace(column, columns.size());

  Stats stats;
  Traffic twice;
  for (size_t i = 1; i < lines.size(); ++i) {
    if (lines[i].starts_with('#')) continue;
    const Row row{columns, config::split(lines[i], ',')};
    const std::string_view proxy = row.text("pxname");
    const std::string_view server = row.text("svname");
    if (server == "FRONTEND") {
      stats.connections += row.number("scur");
      if (proxy.starts_with(kPublicFrontend) && row.text("status") != "STOP")
        stats.open_frontends.emplace_back(proxy);
      continue;
    }
    const size_t dot = proxy.find('.');
    if (dot == std::string_view::npos) continue;
    ServiceStats& service = stats.services[std::string(proxy.substr(0, dot))];
    const std::string kind(proxy.substr(dot + 1));
    if (kind == kClients) {
      service.sticky = true;
    } else if (kind == kGate) {
      if (server == kGateServer) service.gate_open = row.enabled();
    } else if (server == "BACKEND") {
      service.traffic.add(traffic_of(row, twice, service.backends[kind]));
    } else {
      service.backends[kind][std::string(server)] = {
          row.enabled(),        row.number("scur"), less(row.number("eresp"), row.number("srv_abrt")),
          row.number("wredis"), answers_of(row),    less(row.number("stot"), row.number("hrsp_1xx"))};
      if (server == kWaitingServer) twice = {row.number("stot"), row.number("hrsp_5xx"), row.number("scur")};
    }
  }
  return stats;
}

}  // namespace kume::proxy
