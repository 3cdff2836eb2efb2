#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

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
  };

  // No callback may call the controller.
  Controller(EventLoop& loop, Callbacks callbacks);

  void add_instance(Id id, const std::string& admin_socket);
  // It has drained when its last client has gone.
  void retire_instance(Id id);
  void remove_instance(Id id);

  // A worker that is admitted before another is retired gets requests before that one stops getting them.
  void admit(Id id, const std::string& service, const Address& address);
  // It has drained when it has had no request in hand for `grace`.
  void retire(Id id, const std::string& service, const Address& address, Duration grace);
  // Gives the requests and streams that it was last seen to have.
  uint64_t remove(Id id);

  void set_stopped(const std::string& service, bool stopped);
  void set_certificates(std::map<std::string, std::string> by_file);

  // It is at most a second old. The totals include those of instances that have ended.
  Traffic traffic(const std::string& service) const;

 private:
  struct Retiring {
    uint64_t version = 0;  // of the first goal without it
    Duration grace{};
    TimePoint busy_at;
  };
  struct Worker {
    std::string service;  // escaped
    Address address;
    bool admitted = true;
    std::optional<Retiring> retiring;  // until it has drained
  };

  void change();
  void refresh();
  void on_updated(Id id);
  std::string predecessor(Id id, const std::string& service) const;
  uint64_t active_on(const Worker& worker) const;
  bool has_drained(Worker& worker);
  void report_drained();

  EventLoop& loop_;
  Callbacks callbacks_;
  Goal goal_;
  std::map<Id, Worker> workers_;
  std::map<Id, Instance> instances_;
  std::set<Id> starting_;
  std::set<Id> draining_;                 // instances
  std::map<std::string, Traffic> ended_;  // by escaped name
  Timer poll_;
};

}  // namespace kume::proxy
