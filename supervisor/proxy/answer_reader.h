#pragma once

#include <array>
#include <deque>
#include <memory>

#include "common/latency.h"
#include "proxy/admin_call.h"
#include "proxy/error_watch.h"
#include "proxy/stats.h"

namespace kume::proxy {

using Histogram = std::array<uint64_t, kLatencyBuckets>;

// What a service's workers have answered through one instance since the last such report.
struct NewAnswers {
  std::map<std::string, AnswerCount> servers;
  std::map<std::string, OpenRequests> open;  // the changes, by server
  Histogram latency{};
  // It is the instance's first report. If that was adopted, a server's count may be that of several workers.
  bool first = false;
};

// Shares out `answers` among the buckets in the proportions of `samples`, which must not be all zeroes.
Histogram scaled(const Histogram& samples, uint64_t answers);

// Reads from one instance of HAProxy how the workers answer. Services go by their escaped names. The counts
// are exact, while the latency is scaled up from the requests that HAProxy has timed.
class AnswerReader {
 public:
  struct Callbacks {
    std::function<void(const std::string& service, const NewAnswers&)> answered;
    ErrorWatch::OnError failed;  // a worker has just answered with 5xx
  };

  AnswerReader(EventLoop& loop, std::string socket, Callbacks callbacks);

  // Takes the counts from the instance's regular statistics, and fetches the latency of the services in use.
  void on_stats(const Stats& stats);
  // Reads the service's counts now, ahead of others if `urgent`.
  void read(const std::string& service, bool urgent);
  void watch_errors(bool on);
  // The instance can be read no more, so the answers that still lack a latency get that of the last samples.
  void finish();

 private:
  struct Service {
    std::vector<std::string> protocols;  // of its HTTP backends
    std::map<std::string, AnswerCount> servers;
    std::map<std::string, OpenRequests> open;
    std::array<uint32_t, kLatencyBuckets> samples{};  // HAProxy's counters, which wrap
    Histogram recent{};                               // the last samples that were new
    uint64_t untimed = 0;                             // answers that are in no reported histogram yet
    bool queued = false;

    Histogram take_latency();  // of the untimed answers, unless there has been no sample
  };

  void report(const std::string& name, const ServiceStats& stats, std::optional<std::string_view> table);
  void send();
  void on_answer(const std::vector<std::string>& names, std::string_view answer);

  EventLoop& loop_;
  std::string socket_;
  Callbacks callbacks_;
  std::map<std::string, Service> services_;
  std::deque<std::string> queue_;
  std::unique_ptr<AdminCall> call_;
  std::optional<ErrorWatch> errors_;
  Timer send_timer_;
};

}  // namespace kume::proxy
