#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "common/event_loop.h"
#include "proxy/admin_call.h"
#include "proxy/commands.h"

namespace kume::proxy {

// What every instance should be brought in line with.
struct Goal {
  Wanted services;
  std::map<std::string, std::string> certificates;  // PEM, by stored file
  uint64_t version = 1;                             // grows with each change
};

// Keeps one running HAProxy in line with the goal. It goes by HAProxy's statistics alone, so it makes no
// difference whether the process is new or was adopted.
class Instance {
 public:
  struct Callbacks {
    std::function<void()> updated;             // there are new statistics
    std::function<void(const Error&)> failed;  // with a code if it is lost
    // The admin socket of another instance that has the clients of this sticky service; empty if none has.
    std::function<std::string(const std::string& service)> predecessor;
  };

  // No callback may destroy the instance.
  Instance(EventLoop& loop, std::string socket, const Goal& goal, Callbacks callbacks);

  // Sends what is needed as soon as no call is under way, and reads the statistics.
  void refresh();
  // From now on it accepts no client, and closes each connection after its next answer.
  void retire() { retiring_ = true; }

  const std::string& socket() const { return socket_; }
  // Its admin socket does not answer.
  bool is_lost() const { return failures_ >= 2; }
  // It is lost because its socket has gone, so it may well be serving.
  bool is_unreachable() const { return is_lost() && socket_gone_; }
  const Stats& stats() const { return stats_; }  // the latest; empty at first
  // The latest version of the goal that its servers have been seen to match; 0 for none.
  uint64_t version() const { return version_; }

 private:
  void call(std::string request, std::function<void(const std::string&)> next);
  void on_failure(const Error& failure);
  std::vector<std::string> needed_commands() const;
  void send(std::deque<std::string>& commands);
  bool copy_clients();
  bool send_certificate();

  EventLoop& loop_;
  std::string socket_;
  const Goal& goal_;
  Callbacks callbacks_;
  Stats stats_;
  bool in_doubt_ = true;  // commands may have been done that `stats_` does not show
  uint64_t version_ = 0;
  int failures_ = 0;          // in a row
  bool socket_gone_ = false;  // at the last failure
  TimePoint began_ = Clock::now();
  bool retiring_ = false;
  bool again_ = false;                               // `refresh` was called during a call
  std::set<std::string> copied_;                     // the sticky services whose clients have been fetched
  std::deque<std::string> clients_;                  // the commands that enter those
  std::map<std::string, std::string> certificates_;  // those that it has been sent
  std::unique_ptr<AdminCall> call_;
  Timer timer_;
};

}  // namespace kume::proxy
