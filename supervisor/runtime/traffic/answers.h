#pragma once

#include "api/status.h"
#include "runtime/traffic/direct.h"
#include "runtime/traffic/proxied.h"
#include "runtime/traffic/shared_counters.h"

namespace kume::runtime {

// Keeps count of how workers answer HTTP: for the status, and as Answered and Unanswered events for the
// services that the lifecycle is judging. The counts come from shared memory or from the proxy. With no
// service being judged it sets no timer, and no worker wakes it.
class AnswerCounts {
 public:
  AnswerCounts(EventLoop& loop, keeper::Link& keeper, const DirectTraffic& direct, ProxiedTraffic& proxied,
               EventQueue& events);

  void set_reporting(const std::string& service, bool on);
  // Nothing for a service that has no HTTP listener whose answers can be counted, and has given none.
  std::optional<api::Answers> totals(const config::Service& service) const;

  void on_started(const WorkerProcess& worker);
  void adopt(const WorkerProcess& worker, keeper::Records& saved);
  // False unless it is one of the messages in common/answer_counters.h.
  bool on_message(const WorkerProcess& worker, std::string_view text, std::span<const Fd> fds);
  // Emits what the service's workers are known to have answered since the last time, if it is being reported.
  void report(const std::string& service);
  void forget(const core::WorkerRef& worker);
  void remove_service(const std::string& service);

 private:
  struct Worker {
    core::WorkerRef ref;
    AnswerCounters* counters = nullptr;  // null behind the proxy
    std::optional<SharedCounters> own;   // if it has sent some
    proxy::AnswerCount count;            // in its life so far
    proxy::AnswerCount reported;
    const WorkerProcess* process = nullptr;  // once it has started with the library
    proxy::OpenRequests open;                // behind the proxy
    core::event::Unanswered unanswered;      // as last reported, but `added` is the sum
  };
  struct Service {
    std::map<core::WorkerId, Worker> workers;
    // Of all but the workers that have counters now.
    proxy::AnswerCount count;
    proxy::Histogram latency{};
  };

  Worker& entry(const core::WorkerRef& worker);
  void take_counters(const WorkerProcess& worker, int fd);
  void emit(Worker& worker, bool earlier);
  void report_unanswered(Service& service, bool earlier);
  void on_proxy_answers(const std::string& name, const proxy::WorkerAnswers& answers);
  void on_error(const std::string& service);
  void report_errors();
  void poll();

  keeper::Link& keeper_;
  const DirectTraffic& direct_;
  ProxiedTraffic& proxied_;
  EventQueue& events_;
  std::map<std::string, Service> services_;
  std::set<std::string> reporting_;
  std::set<std::string> failing_;  // those with a 5xx that is about to be reported
  int wake_ups_ = 0;               // since the last poll
  Timer error_timer_;
  Timer poll_timer_;
};

}  // namespace kume::runtime
