#include "monitor/point.h"

#include <algorithm>
#include <cmath>

#include "common/latency.h"

namespace kume::monitor {
namespace {

// A counter that has fallen has started again from zero.
int64_t growth(uint64_t before, uint64_t now) {
  return static_cast<int64_t>(now < before ? now : now - before);
}

void add_answers(Point& point, api::Answers before, const api::Answers& now) {
  if (now.total < before.total) before = {};
  point.requests = growth(before.total, now.total);
  point.errors = growth(before.errors, now.errors);
  if (point.requests == 0) return;
  before.latency.resize(now.latency.size());
  for (size_t i = 0; i < now.latency.size(); ++i)
    point.latency.push_back(growth(before.latency[i], now.latency[i]));
  point.p99_us = std::llround(1000 * percentile(point.latency, 0.99).value_or(0));
}

}  // namespace

void Point::merge(const Point& later) {
  span_ms += later.span_ms;
  cpu_ms += later.cpu_ms;
  restarts += later.restarts;
  if (later.requests >= 0) requests = std::max<int64_t>(requests, 0) + later.requests;
  errors += later.errors;
  cpu_permille = std::max(cpu_permille, later.cpu_permille);
  rss_bytes = std::max(rss_bytes, later.rss_bytes);
  queued = std::max(queued, later.queued);
  p99_us = std::max(p99_us, later.p99_us);
  ready_workers = std::min(ready_workers, later.ready_workers);
  latency.resize(std::max(latency.size(), later.latency.size()));
  for (size_t i = 0; i < later.latency.size(); ++i) latency[i] += later.latency[i];
}

Points Sampler::sample(const api::Status& status, WallTime time, TimePoint now) {
  const int64_t span_ms = sampled_ ? (now - *sampled_) / std::chrono::milliseconds(1) : 0;
  // The first sample has nothing to compare with, unless the counters have only just started.
  const bool from_zero = sampled_ || status.supervisor.state == api::SupervisorState::starting;
  sampled_ = now;
  auto previous = std::exchange(previous_, {});
  Points points;
  for (const api::ServiceStatus& service : status.services) {
    Counters& counters = previous_[service.name];
    counters.cpu_ms = std::llround(service.total_cpu.count());
    for (const auto& [reason, count] : service.restarts) counters.restarts += count;
    counters.answers = service.answers.value_or(previous[service.name].answers);
    const Counters& before = from_zero ? previous[service.name] : counters;

    Point& point = points[service.name];
    point = {.time_ms = milliseconds_of(time),
             .span_ms = span_ms,
             .cpu_ms = span_ms > 0 ? growth(before.cpu_ms, counters.cpu_ms) : 0,
             .restarts = growth(before.restarts, counters.restarts),
             .queued = service.queued};
    point.cpu_permille = 1000 * point.cpu_ms / std::max<int64_t>(span_ms, 1);
    for (const api::WorkerStatus& worker : service.workers) {
      point.rss_bytes += static_cast<int64_t>(worker.rss_bytes);
      point.ready_workers += worker.state == api::WorkerState::ready ? 1 : 0;
    }
    if (service.answers) add_answers(point, before.answers, counters.answers);
  }
  return points;
}

}  // namespace kume::monitor
