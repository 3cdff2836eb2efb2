#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/event_loop.h"
#include "proxy/port.h"

namespace kume::proxy {

// Watches a worker's port for as long as the worker runs: that its own processes hold it, that they accept
// on it, and that no other machine can reach it.
class PortWatch {
 public:
  struct Subject {
    uint16_t port = 0;
    pid_t pid = 0;
    uid_t uid = 0;
    std::function<std::vector<pid_t>()> tree;  // slow, so it is asked only if `pid` lacks the socket
    bool has_accepted = false;                 // under a previous supervisor
  };
  struct Callbacks {
    std::function<void()> accepting;
    std::function<void()> taken;  // by another process, after the worker had accepted on it
  };

  // It looks once before it returns. No callback may destroy it.
  PortWatch(EventLoop& loop, Subject subject, Callbacks callbacks);

  const Address& address() const { return address_; }
  bool is_exposed() const { return exposed_; }
  bool has_accepted() const { return subject_.has_accepted; }
  void stop() { timer_.cancel(); }
  // Why it is not accepting, if that is known.
  const std::string& problem() const { return problem_; }

 private:
  void look();
  Result<> inspect(const std::vector<ListeningSocket>& sockets);

  Subject subject_;
  Callbacks callbacks_;
  TimePoint began_ = Clock::now();
  std::set<uint64_t> inodes_;  // of the sockets that were found to be its own
  Address address_;
  bool exposed_ = false;
  std::string problem_;
  Timer timer_;
};

// Why a worker that does not listen on its port may be failing. `tree` is empty if it has ended.
std::string explain_unbound_port(const std::vector<pid_t>& tree, const std::vector<std::string>& last_lines,
                                 bool overlapped);

}  // namespace kume::proxy
