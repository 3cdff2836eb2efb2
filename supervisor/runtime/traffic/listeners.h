#pragma once

#include <map>
#include <memory>
#include <set>

#include "common/blocking_pool.h"
#include "os/listener.h"
#include "runtime/state/event_log.h"

namespace kume::runtime {

struct Socket {
  explicit Socket(os::Listener opened) : listener(std::move(opened)) {}

  os::Listener listener;
  std::string service;  // for events
  bool lent = false;  // its workers hold it through the preloaded library, and so survive its being shut down
  std::string fault;  // the last one reported
  std::optional<Watch> hangup;
  BlockingPool::Job repair;
};

// The cluster's listeners, one for each address. It keeps them in repair.
class Listeners {
 public:
  // `rebound` is told the address of a listener that running workers no longer have.
  Listeners(EventLoop& loop, BlockingPool& pool, keeper::Link& keeper, EventLog& log,
            std::function<void(const Address&)> rebound);

  std::shared_ptr<Socket> find(const Address& address) const;
  // Whether connections wait on any of these.
  bool has_queue(const std::vector<config::Listen>& listen) const;

  // One from a previous supervisor, from systemd, or on a Unix path. The first for an address wins.
  void adopt(os::Listener listener);
  // Opens a TCP listener, unless it is open already. It stays open until `close_unused` finds no other owner.
  Result<std::shared_ptr<Socket>> acquire(const os::ListenerOptions& options, const std::string& service);
  void set_options(Socket& socket, os::ListenerOptions options);
  void close_unused();
  // Has the workers replaced that should hold this address, since they were started without this socket.
  void report_rebound(const Address& address) const { rebound_(address); }
  // On the calling thread, after a start that has failed.
  void remove_paths() const;

  // An address that has been closed is not free yet, or a path lacks its new mode. That lasts a moment at
  // most.
  bool is_settling() const { return !unsettled_.empty(); }
  // Calls `done` once that is over, perhaps at once.
  void when_settled(std::function<void()> done);

 private:
  void keep(Socket& socket);
  void repair(Socket& socket);
  void on_repaired(Socket& socket, os::Listener listener, const Result<os::Listener::Repair>& done);
  void repair_all();
  std::function<void()> begin_change();
  void notify_settled();

  EventLoop& loop_;
  BlockingPool& pool_;
  keeper::Link& keeper_;
  EventLog& log_;
  std::function<void(const Address&)> rebound_;
  std::map<std::string, std::shared_ptr<Socket>> sockets_;
  std::shared_ptr<const Fd> inotify_;
  std::optional<Watch> inotify_watch_;
  Timer patrol_{loop_, [this] { repair_all(); }};
  std::set<uint64_t> unsettled_;
  uint64_t last_change_ = 0;
  std::vector<std::function<void()>> on_settled_;
  Timer settle_timer_{loop_, [this] { notify_settled(); }};
};

}  // namespace kume::runtime
