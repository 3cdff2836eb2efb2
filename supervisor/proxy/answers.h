#pragma once

#include <set>

#include "common/address.h"
#include "proxy/answer_reader.h"

namespace kume::proxy {

// What a service's workers have answered since the last such report.
struct WorkerAnswers {
  AnswerCount all;
  std::map<uint32_t, AnswerCount> workers;  // by id, where it is known who answered
  std::map<uint32_t, OpenRequests> open;    // likewise
  Histogram latency{};
};

// Gathers the workers' answers from every instance of the proxy. Instances and workers are known by their
// worker ids.
class Answers {
 public:
  struct Callbacks {
    std::function<void(const std::string& service, const WorkerAnswers&)> answered;
    std::function<void(const std::string& service)> failed;  // a worker has just answered with 5xx
  };

  explicit Answers(EventLoop& loop) : loop_(loop) {}
  void subscribe(Callbacks callbacks) { callbacks_ = std::move(callbacks); }

  void add_instance(uint32_t id, const std::string& admin_socket);
  void on_stats(uint32_t instance, const Stats& stats);
  void remove_instance(uint32_t id);
  // From now on, what this address answers is this worker's.
  void set_worker(uint32_t id, const std::string& service, const Address& address);

  // `failed` is called only while some service behind the proxy is watched.
  void set_watched(const std::string& service, bool on);
  void read_now(const std::string& service);
  // Reads the watched services. If they are many, it reads the next few in turn.
  void read_watched();

 private:
  void on_answered(const std::string& escaped_name, const NewAnswers& news);
  void update_watches();

  EventLoop& loop_;
  Callbacks callbacks_;
  std::map<uint32_t, AnswerReader> readers_;
  std::map<std::string, std::map<std::string, uint32_t>> workers_;  // by service, then by server
  std::set<std::string> watched_;  // including services that are not behind the proxy
  std::set<std::string> watched_here_;
  std::string last_read_;
};

}  // namespace kume::proxy
