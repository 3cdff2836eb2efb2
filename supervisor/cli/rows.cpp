#include "cli/rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "config/text.h"
#include "config/units.h"
#include "logs/timestamp.h"

namespace kume::cli {
namespace {

using api::ServiceState;
using api::WorkerState;

Style style_of(ServiceState state) {
  using enum ServiceState;
  if (state == running) return Style::green;
  if (state == failed || state == degraded || state == unstable) return Style::red;
  return state == stopped || state == done || state == scheduled ? Style::dim : Style::yellow;
}

Style style_of(WorkerState state) {
  using enum WorkerState;
  if (state == ready) return Style::green;
  if (state == failed || state == backoff) return Style::red;
  return state == exited ? Style::dim : Style::yellow;
}

Cell state_cell(auto state) { return {std::string(name_of(state)), style_of(state)}; }

Cell number_cell(uint64_t number) { return {std::to_string(number)}; }
Cell cpu_cell(double percent) { return {fmt::format("{:.1f}%", percent)}; }

std::vector<Cell> service_cells(const api::ServiceStatus& service, const Totals& totals) {
  return {{service.name, Style::bold},
          state_cell(service.state),
          {fmt::format("{}/{}", service.ready_pids().size(), service.wanted)},
          totals.rss_bytes > 0 ? cpu_cell(totals.cpu_percent) : Cell{"-"},
          {totals.rss_bytes > 0 ? config::size_text(totals.rss_bytes) : "-"},
          {config::join(service.listen, ",")}};
}

std::string exit_text(const api::ExitInfo& exit, bool with_detail) {
  std::string text = exit.summary.empty() ? exit.reason : exit.summary;  // 0.1.1 sends no summary
  if (with_detail && !exit.detail.empty()) text += ": " + exit.detail;
  return fmt::format("{}, {} ago", text, span_text(exit.ago));
}

bool in_trouble(const api::WorkerStatus& worker) {
  using enum WorkerState;
  const bool down = worker.state == backoff || worker.state == starting || worker.state == exited;
  return worker.last_exit && (worker.state == failed || (down && worker.failures > 0));
}

std::string trouble_heading(const api::ServiceStatus& service, const api::WorkerStatus& worker, int others) {
  std::string text =
      fmt::format("{}.{}{}: {}", service.name, worker.slot,
                  others > 0 ? fmt::format(" and {} more", others) : "", exit_text(*worker.last_exit, true));
  if (worker.failures > 1) text += fmt::format("; {} failures in a row", worker.failures);
  if (worker.retry_in) return text + "; next try in " + span_text(*worker.retry_in);
  if (service.state == ServiceState::scheduled) return text;
  return text + (worker.pid || worker.state == api::WorkerState::starting ? "; trying again now"
                                                                          : "; no further try until `start`");
}

}  // namespace

std::string span_text(Duration span) {
  const int64_t tenths = span / std::chrono::milliseconds(100);
  return config::duration_text(std::chrono::milliseconds(100 * (tenths < 100 ? tenths : tenths / 10 * 10)));
}

std::string notes_text(const api::ServiceStatus& service) {
  std::vector<std::string> notes;
  if (const auto& rollout = service.rollout) {
    notes.push_back(fmt::format("rollout of generation {}: {}, {} of {}", rollout->generation,
                                name_of(rollout->stage), rollout->done, rollout->total));
  }
  if (service.release && service.release->probation)
    notes.push_back("on probation for " + span_text(*service.release->probation));
  if (service.stopped_by_command) notes.emplace_back("stopped by command");
  if (service.wanted != service.configured)
    notes.push_back(fmt::format("scaled to {} (the file says {})", service.wanted, service.configured));
  if (service.next_run)
    notes.push_back("next run " +
                    logs::local_stamp(*service.next_run).substr(0, sizeof "2027-01-02 09:55" - 1));
  if (service.dropped_file_lines > 0)
    notes.push_back(fmt::format("{} log lines dropped", service.dropped_file_lines));
  if (std::ranges::any_of(service.workers, &api::WorkerStatus::exposed))
    notes.emplace_back("other machines can reach its workers' own ports; have it bind 127.0.0.1");
  double throttled = 0;
  uint64_t refused = 0;
  for (const api::WorkerStatus& worker : service.workers) {
    if (!worker.resources) continue;
    throttled = std::max(throttled, worker.resources->throttled_percent);
    refused += worker.resources->tasks_refused;
  }
  if (throttled >= 1)
    notes.push_back(fmt::format("throttled {:.0f}% of the time by resources.cpu", throttled));
  if (refused > 0)
    notes.push_back(fmt::format("{} fork{} refused by resources.tasks", refused, refused == 1 ? "" : "s"));
  if (const auto& proxy = service.proxy) {
    notes.push_back(fmt::format("proxied: {} request{}, {} error{}, {:.0f}ms", proxy->requests,
                                proxy->requests == 1 ? "" : "s", proxy->errors, proxy->errors == 1 ? "" : "s",
                                proxy->latency.count()));
  }
  if (!service.note.empty()) notes.push_back(service.note);
  return config::join(notes, "; ");
}

Totals totals_of(const api::ServiceStatus& service) {
  Totals totals;
  std::map<int, int> restarts;  // by slot, which may have two workers
  for (const api::WorkerStatus& worker : service.workers) {
    restarts[worker.slot] = worker.restarts;
    if (!worker.pid) continue;
    totals.uptime = totals.pids.empty() ? worker.uptime : std::min(totals.uptime, worker.uptime);
    totals.pids.push_back(*worker.pid);
    totals.cpu_percent += worker.cpu_percent;
    totals.rss_bytes += worker.rss_bytes;
  }
  for (const auto& [slot, count] : restarts) totals.restarts += count;
  return totals;
}

std::string release_text(const api::ServiceStatus& service) {
  if (!service.release) return "";
  const std::string& name = service.release->name;
  const std::string commit = service.release->commit.substr(0, 7);
  return name.empty() || commit.empty() ? name + commit : fmt::format("{} ({})", name, commit);
}

Table service_table(const api::Status& cluster) {
  Table table({"SERVICE", "STATE", ">READY", ">CPU", ">MEMORY", "LISTEN", ">QUEUED", "RELEASE", "NOTE"});
  for (const api::ServiceStatus& service : cluster.services) {
    std::vector<Cell> row = service_cells(service, totals_of(service));
    row.insert(row.end(), {service.listen.empty() ? Cell{} : number_cell(service.queued),
                           {release_text(service)},
                           {notes_text(service), Style::yellow}});
    table.add(std::move(row));
  }
  return table;
}

Table machine_table() {
  return Table({"SERVICE", "STATE", ">READY", ">CPU", ">MEMORY", "LISTEN", ">RESTARTS", ">UPTIME", "RELEASE",
                "USER", "CONFIG"});
}

void add_service(Table& table, const api::ServiceStatus& service, const std::string& user,
                 const std::string& config) {
  const Totals totals = totals_of(service);
  std::vector<Cell> row = service_cells(service, totals);
  row.insert(row.end(), {number_cell(totals.restarts),
                         {totals.pids.empty() ? "-" : span_text(totals.uptime)},
                         {release_text(service)},
                         {user},
                         {config, Style::dim}});
  table.add(std::move(row));
}

Table worker_table() {
  return Table({"WORKER", ">PID", "STATE", ">GEN", ">RESTARTS", ">UPTIME", ">CPU", ">MEMORY", ">REQUESTS",
                ">CONNS", ">LAG", ">POOL", "LAST EXIT"});
}

void add_workers(Table& table, const api::ServiceStatus& service) {
  for (const api::WorkerStatus& worker : service.workers) {
    const auto live = [&](Cell cell) { return worker.pid ? std::move(cell) : Cell{"-"}; };
    const auto reported = [&](Cell cell) { return worker.figures ? std::move(cell) : Cell{}; };
    const api::Figures figures = worker.figures.value_or(api::Figures{});
    table.add({{fmt::format("{}.{}", service.name, worker.slot)},
               live(number_cell(worker.pid.value_or(0))),
               worker.state == WorkerState::ready && worker.blocked ? Cell{"blocked", Style::red}
                                                                    : state_cell(worker.state),
               number_cell(worker.generation),
               number_cell(worker.restarts),
               live({span_text(worker.uptime)}),
               live(cpu_cell(worker.cpu_percent)),
               live({config::size_text(worker.rss_bytes)}),
               reported(number_cell(figures.requests)),
               reported(number_cell(figures.connections)),
               reported({fmt::format("{:.0f}ms", std::max(figures.loop_lag, figures.busy).count())}),
               reported(number_cell(figures.pool_queue)),
               // The detail of a worker in trouble is shown below the table instead.
               {worker.last_exit ? exit_text(*worker.last_exit, !in_trouble(worker)) : "", Style::dim}});
  }
}

std::vector<std::string> trouble_lines(const api::ServiceStatus& service, bool colour) {
  std::map<std::string_view, int> alike;
  for (const api::WorkerStatus& worker : service.workers) {
    if (in_trouble(worker)) ++alike[worker.last_exit->reason];
  }
  std::vector<std::string> lines;
  for (const api::WorkerStatus& worker : service.workers) {
    const int count = in_trouble(worker) ? std::exchange(alike[worker.last_exit->reason], 0) : 0;
    if (count == 0) continue;
    lines.emplace_back();
    lines.push_back(paint(trouble_heading(service, worker, count - 1), Style::red, colour));
    for (const std::string& line : worker.last_exit->last_lines) lines.push_back("  | " + line);
    if (!worker.last_exit->hint.empty())
      lines.push_back("  " + paint(worker.last_exit->hint, Style::bold, colour));
  }
  return lines;
}

}  // namespace kume::cli
