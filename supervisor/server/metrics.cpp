#include <algorithm>
#include <functional>

#include "common/latency.h"
#include "server/documents.h"

namespace kume::server {
namespace {

// A service's workers, added up.
struct Summary {
  const api::ServiceStatus& status;
  std::string label;
  std::map<std::string_view, int> states;
  uint64_t rss_bytes = 0;
  bool reports = false;
  int blocked = 0;
  uint64_t connections = 0;
  uint64_t pool_queue = 0;
  api::Milliseconds worst_lag{};
};

std::string service_label(const std::string& name) {
  std::string label = "service=\"";
  for (const char c : name) {
    if (c == '"' || c == '\\' || c == '\n') label += '\\';
    label += c == '\n' ? 'n' : c;
  }
  return label + '"';
}

Summary summarise(const api::ServiceStatus& service) {
  Summary sum{service, service_label(service.name)};
  sum.reports = service.total_requests > 0;
  for (const std::string_view state : names_of(api::WorkerState{})) sum.states[state] = 0;
  sum.states.erase(name_of(api::WorkerState::unknown));
  for (const api::WorkerStatus& worker : service.workers) {
    ++sum.states[name_of(worker.state)];
    sum.rss_bytes += worker.rss_bytes;
    if (const auto& figures = worker.figures) {
      sum.reports = true;
      sum.blocked += worker.blocked ? 1 : 0;
      sum.connections += figures->connections;
      sum.pool_queue += figures->pool_queue;
      sum.worst_lag = std::max({sum.worst_lag, figures->loop_lag, figures->busy});
    }
  }
  return sum;
}

class Exposition {
 public:
  std::string text;
  std::vector<Summary> services;

  // Starts a metric. Its name says whether it is a counter.
  void family(std::string_view name, std::string_view help, std::string_view type = "gauge") {
    name_ = name;
    text += fmt::format("# HELP kume_{0} {1}\n# TYPE kume_{0} {2}\n", name, help,
                        name.ends_with("_total") ? "counter" : type);
  }
  void sample(std::string_view labels, double value) {
    text += labels.empty() ? fmt::format("kume_{} {}\n", name_, value)
                           : fmt::format("kume_{}{{{}}} {}\n", name_, labels, value);
  }
  void sample(const Summary& service, std::string_view label, std::string_view word, double value) {
    sample(fmt::format("{},{}=\"{}\"", service.label, label, word), value);
  }

  using Measure = std::function<double(const Summary&)>;
  void per_service(std::string_view name, std::string_view help, const Measure& measure) {
    family(name, help);
    for (const Summary& service : services) sample(service.label, measure(service));
  }
  void per_reporting_service(std::string_view name, std::string_view help, const Measure& measure) {
    family(name, help);
    for (const Summary& service : services) {
      if (service.reports) sample(service.label, measure(service));
    }
  }

 private:
  std::string_view name_;
};

void add_supervisor(Exposition& out, const api::Status& snapshot) {
  out.family("build_info", "The supervisor's version.");
  out.sample("version=\"" KUME_VERSION "\"", 1);
  out.family("uptime_seconds", "Time since the supervisor started.");
  out.sample("", seconds(snapshot.supervisor.uptime));
  out.family("keeper_up", "Whether the keeper is running.");
  out.sample("", snapshot.supervisor.keeper_pid.has_value());
}

void add_lifecycle(Exposition& out) {
  out.per_service("service_ready", "Whether the service lets /readyz pass.",
                  [](const Summary& s) { return s.status.ready; });
  out.per_service("service_as_configured", "Whether the service is as its configuration asks.",
                  [](const Summary& s) { return s.status.as_configured; });
  out.per_service("service_unstable", "Whether the service runs now, but keeps failing.",
                  [](const Summary& s) { return s.status.state == api::ServiceState::unstable; });
  out.per_service("workers_wanted", "Workers asked for, by the file or by scale.",
                  [](const Summary& s) { return s.status.wanted; });
  out.family("workers", "Workers by state.");
  for (const Summary& service : out.services) {
    for (const auto& [state, count] : service.states) out.sample(service, "state", state, count);
  }
  out.family("restarts_total", "Workers replaced without a command, by reason.");
  for (const Summary& service : out.services) {
    // A series that appeared only with its first restart would hide that one from increase().
    auto restarts = service.status.restarts;
    for (const char* reason : {"crash", "exit", "start_timeout", "health", "watchdog", "memory"}) {
      restarts.try_emplace(reason);
    }
    for (const auto& [reason, count] : restarts) out.sample(service, "reason", reason, count);
  }
  out.per_service("rollout_in_progress", "Whether a rollout is under way.",
                  [](const Summary& s) { return s.status.rollout.has_value(); });
  out.family("rollouts_total", "Rollouts that have ended, by outcome.");
  for (const Summary& service : out.services) {
    out.sample(service, "outcome", "done", service.status.rollouts_done);
    out.sample(service, "outcome", "failed", service.status.rollouts_failed);
  }
}

void add_usage(Exposition& out) {
  out.per_service("cpu_seconds_total", "CPU time of the workers and their descendants.",
                  [](const Summary& s) { return s.status.total_cpu.count() / 1000; });
  out.per_service("cpu_throttled_seconds_total", "Time that workers were held back by resources.cpu.",
                  [](const Summary& s) { return s.status.total_throttled.count() / 1000; });
  out.per_service("tasks_refused_total", "Processes and threads that resources.tasks kept from starting.",
                  [](const Summary& s) { return s.status.total_tasks_refused; });
  out.per_service("resident_memory_bytes", "Resident memory of the workers and their descendants.",
                  [](const Summary& s) { return s.rss_bytes; });
  out.per_service("listener_queue_length", "Connections that wait to be accepted.",
                  [](const Summary& s) { return s.status.queued; });
  out.family("log_lines_dropped_total", "Lines that could not be written, by destination.");
  for (const Summary& service : out.services) {
    out.sample(service, "destination", "file", service.status.dropped_file_lines);
    out.sample(service, "destination", "console", service.status.dropped_console_lines);
  }
}

void add_figures(Exposition& out) {
  out.per_reporting_service("requests_total", "Requests that the workers say they have answered.",
                            [](const Summary& s) { return s.status.total_requests; });
  out.per_reporting_service("connections", "Connections that the workers hold.",
                            [](const Summary& s) { return s.connections; });
  out.per_reporting_service("event_loop_lag_seconds",
                            "The longest that a worker's loop keeps events waiting.",
                            [](const Summary& s) { return s.worst_lag.count() / 1000; });
  out.per_reporting_service("pool_queue_length", "Jobs that wait for a worker's thread pool.",
                            [](const Summary& s) { return s.pool_queue; });
  out.per_reporting_service("workers_blocked", "Workers whose event loop has been busy for 200 ms or more.",
                            [](const Summary& s) { return s.blocked; });
}

void add_answers(Exposition& out) {
  const auto each_service = [&](const auto& add) {
    for (const Summary& service : out.services) {
      if (service.status.answers) add(service, *service.status.answers);
    }
  };
  out.family("http_responses_total", "HTTP answers that the workers have given.");
  each_service([&](const Summary& s, const api::Answers& answers) { out.sample(s.label, answers.total); });
  out.family("http_errors_total", "Those with a status of 500 or more.");
  each_service([&](const Summary& s, const api::Answers& answers) { out.sample(s.label, answers.errors); });
  out.family("http_latency_seconds", "Time to the start of an answer.", "histogram");
  each_service([&](const Summary& s, const api::Answers& answers) {
    const auto add = [&](std::string_view suffix, std::string_view label, double value) {
      out.text += fmt::format("kume_http_latency_seconds_{}{{{}{}}} {}\n", suffix, s.label, label, value);
    };
    uint64_t count = 0;
    double sum_us = 0;  // as if each answer lay in the middle of its bucket
    for (size_t i = 0; i < kLatencyBuckets; ++i) {
      const uint64_t here = i < answers.latency.size() ? answers.latency[i] : 0;
      const double upper = kLatencyBounds[std::min(i, kLatencyBounds.size() - 1)];
      count += here;
      sum_us += here * (upper + (i > 0 ? kLatencyBounds[i - 1] : 0)) / 2;
      // One bucket for each doubling keeps the series few.
      if (i % 4 == 0 && i < kLatencyBounds.size())
        add("bucket", fmt::format(",le=\"{}\"", upper / 1e6), count);
    }
    add("bucket", ",le=\"+Inf\"", count);
    add("sum", "", sum_us / 1e6);
    add("count", "", count);
  });
}

void add_proxy(Exposition& out) {
  const auto add = [&](std::string_view name, std::string_view help, const auto& measure) {
    out.family(name, help);
    for (const Summary& service : out.services) {
      if (service.status.proxy) out.sample(service.label, measure(*service.status.proxy));
    }
  };
  add("proxy_requests_total", "Requests that the proxy has had for the service.",
      [](const auto& p) { return p.requests; });
  add("proxy_errors_total", "Those that got a status of 500 or more.",
      [](const auto& p) { return p.errors; });
  add("proxy_active_requests", "Requests and streams that the workers have in hand.",
      [](const auto& p) { return p.active; });
  add("proxy_latency_seconds", "Mean time to the start of an answer, over the last 1,024 requests.",
      [](const auto& p) { return p.latency.count() / 1000; });
}

}  // namespace

std::string metrics_document(const api::Status& snapshot) {
  Exposition out;
  for (const api::ServiceStatus& service : snapshot.services) out.services.push_back(summarise(service));
  add_supervisor(out, snapshot);
  add_lifecycle(out);
  add_usage(out);
  add_figures(out);
  add_answers(out);
  add_proxy(out);
  return std::move(out.text);
}

}  // namespace kume::server
