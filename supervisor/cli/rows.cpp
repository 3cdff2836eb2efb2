#include "cli/rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "config/text.h"
#include "config/units.h"

namespace kume::cli {
namespace {

Cell state_cell(const std::string& state) {
  static const std::map<std::string_view, Style> styles = {
      {"running", Style::green}, {"ready", Style::green},  {"failed", Style::red},  {"degraded", Style::red},
      {"backoff", Style::red},   {"blocked", Style::red},  {"stopped", Style::dim}, {"exited", Style::dim},
      {"done", Style::dim},      {"scheduled", Style::dim}};
  const auto found = styles.find(state);
  return {state, found != styles.end() ? found->second : Style::yellow};
}

Cell number_cell(uint64_t number) { return {std::to_string(number)}; }
Cell cpu_cell(double percent) { return {fmt::format("{:.1f}%", percent)}; }

std::string exit_text(const View::Exit& exit) {
  return fmt::format("{}, {} ago", exit.reason.substr(exit.reason.starts_with("was ") ? 4 : 0),
                     span_text(exit.ago_s));
}

bool in_trouble(const View::Worker& worker) {
  return worker.last_exit &&
         (worker.state == "failed" ||
          (worker.failures > 0 &&
           (worker.state == "backoff" || worker.state == "starting" || worker.state == "exited")));
}

// The cause of a worker's trouble stands in full below the table, so its cell stays short.
std::string last_exit_cell(const View::Worker& worker) {
  if (!worker.last_exit) return "";
  View::Exit exit = *worker.last_exit;
  if (in_trouble(worker)) exit.reason.resize(std::min(exit.reason.find(": "), exit.reason.size()));
  return exit_text(exit);
}

std::string trouble_heading(const View::Service& service, const View::Worker& worker, int others) {
  std::string text =
      fmt::format("{}.{}{}: {}", service.name, worker.slot,
                  others > 0 ? fmt::format(" and {} more", others) : "", exit_text(*worker.last_exit));
  if (worker.failures > 1) text += fmt::format("; {} failures in a row", worker.failures);
  if (worker.retry_in_s) return text + "; next try in " + span_text(*worker.retry_in_s);
  if (service.state == "scheduled") return text;
  return text + (worker.pid ? "; trying again now" : "; no further try until `start`");
}

}  // namespace

std::string span_text(double seconds) {
  const int64_t tenths = static_cast<int64_t>(std::clamp(seconds, 0.0, 1e9) * 10);
  return config::duration_text(std::chrono::milliseconds(100 * (tenths < 100 ? tenths : tenths / 10 * 10)));
}

Table service_table(const View& view) {
  Table table({"SERVICE", "STATE", ">READY", ">CPU", ">MEMORY", "LISTEN", ">QUEUED", "NOTE"});
  for (const View::Service& service : view.services) {
    double cpu = 0;
    uint64_t memory = 0;
    for (const View::Worker& worker : service.workers) {
      cpu += worker.cpu_percent;
      memory += worker.rss_bytes;
    }
    table.add({{service.name, Style::bold},
               state_cell(service.state),
               {fmt::format("{}/{}", service.ready, service.wanted)},
               memory > 0 ? cpu_cell(cpu) : Cell{"-"},
               {memory > 0 ? config::size_text(memory) : "-"},
               {config::join(service.listen, ",")},
               service.listen.empty() ? Cell{} : number_cell(service.queued),
               {config::join(service.notes, "; "), Style::yellow}});
  }
  return table;
}

Table worker_table() {
  return Table({"WORKER", ">PID", "STATE", ">GEN", ">RESTARTS", ">UPTIME", ">CPU", ">MEMORY", ">REQUESTS",
                ">CONNS", ">LAG", ">POOL", "LAST EXIT"});
}

void add_workers(Table& table, const View::Service& service) {
  for (const View::Worker& worker : service.workers) {
    const auto live = [&](Cell cell) { return worker.pid ? std::move(cell) : Cell{"-"}; };
    const auto reported = [&](Cell cell) { return worker.figures ? std::move(cell) : Cell{}; };
    const View::Figures figures = worker.figures.value_or(View::Figures{});
    table.add({{fmt::format("{}.{}", service.name, worker.slot)},
               live(number_cell(worker.pid.value_or(0))),
               state_cell(worker.state),
               number_cell(worker.generation),
               number_cell(worker.restarts),
               live({span_text(worker.uptime_s)}),
               live(cpu_cell(worker.cpu_percent)),
               live({config::size_text(worker.rss_bytes)}),
               reported(number_cell(figures.requests)),
               reported(number_cell(figures.connections)),
               reported({fmt::format("{:.0f}ms", figures.loop_lag_ms)}),
               reported(number_cell(figures.pool_queue)),
               {last_exit_cell(worker), Style::dim}});
  }
}

std::vector<std::string> trouble_lines(const View::Service& service, bool colour) {
  std::map<std::string_view, int> alike;
  for (const View::Worker& worker : service.workers) {
    if (in_trouble(worker)) ++alike[worker.last_exit->reason];
  }
  std::vector<std::string> lines;
  for (const View::Worker& worker : service.workers) {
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
