#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "proxy/answers.h"
#include "proxy/instance.h"

namespace kume::proxy {

// Tells every running instance of the proxy which workers get requests, and learns from them when one has
// drained. Instances and workers are known by their worker ids.
class Controller {
 public:
  using Id = uint32_t;
  struct Callbacks {
    std::function<void(Id instance)> ready;  // it knows every worker
    std::function<void(Id instance_or_worker)> drained;
    std::function<void(Id instance, const Error&)> failed;
    // It is retired and can't be reached, so it needs the signal to finish its connections and exit.
    std::function<void(Id instance)> soft_stop;
  };

  // No callback may call the controller.
  Controller(EventLoop& loop, Callbacks callbacks);

  void add_instance(Id id, const std::string& admin_socket);
  // It has drained when its last client has gone.
  void retire_instance(Id id);
  // The proxy is being stopped for good, so idle clients are not waited for, and others only briefly.
  void set_closing(bool closing);
  struct OpenRequests {
    uint64_t requests = 0;  // with a worker, or waiting for one
    bool certain = false;   // it was being watched closely until its end
  };
  // Its process has ended. This gives the requests that it was last seen to have.
  OpenRequests remove_instance(Id id);

  // A worker that is admitted before another is retired gets requests before that one stops getting them.
  void admit(Id id, const std::string& service, const Address& address);
  // It has drained when it has had no request in hand for `grace`.
  void retire(Id id, const std::string& service, const Address& address, Duration grace);
  // Its process has ended. If it had been retired, this gives what was last seen of it.
  ServerStats end(Id id);
  // They are kept fresh from a worker's retirement to its removal.
  ServerStats stats_of(Id id) const;
  void remove(Id id) { workers_.erase(id); }

  void set_stopped(const std::string& service, bool stopped);
  // The requests for a stopped service go to this other one, until it is started again.
  void set_successor(const std::string& service, const std::string& successor);
  void set_certificates(std::map<std::string, std::string> by_file);

  // It is at most a second old. The totals include those of instances that have ended.
  Traffic traffic(const std::string& service) const;
  Answers& answers() { return answers_; }

 private:
  struct Retiring {
    uint64_t version = 0;  // of the first goal without it
    Duration grace{};
    TimePoint busy_at;
    bool drained = false;
  };
  struct Worker {
    std::string service;  // escaped
    Address address;
    std::optional<Retiring> retiring;
  };

  void change();
  void refresh();
  void on_updated(Id id);
  std::string predecessor(Id id, const std::string& service) const;
  bool has_drained(Id id, const Instance& instance) const;
  bool has_drained(Id id, Retiring& retiring) const;
  void report_drained();

  EventLoop& loop_;
  Callbacks callbacks_;
  Answers answers_{loop_};
  Goal goal_;
  std::map<Id, Worker> workers_;
  std::map<Id, Instance> instances_;
  std::set<Id> starting_;
  std::set<Id> draining_;                 // instances
  std::map<Id, TimePoint> soft_stopped_;  // instances, with their deadlines
  std::map<std::string, Traffic> ended_;  // by escaped name
  std::optional<TimePoint> closing_until_;
  Timer poll_;
};

}  // namespace kume::proxy
