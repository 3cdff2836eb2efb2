#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/context.h"
#include "os/listener.h"

namespace kume::daemon {

struct Socket {
  explicit Socket(os::Listener opened) : listener(std::move(opened)) {}

  os::Listener listener;
  std::string service;  // for events
  bool lent = false;    // its workers hold it through the preload, and so survive its being shut down
  std::string fault;    // the last one reported
  std::optional<Watch> hangup;
};

// The cluster's listeners, one for each address. It keeps them in repair.
class Sockets {
 public:
  // `rebound` is told the address of a listener that running workers no longer have.
  Sockets(Context& context, std::function<void(const Address&)> rebound);

  // One from a previous supervisor, or from systemd. The first for an address wins.
  void adopt(os::Listener listener);
  // Opens it, unless it is open already. It stays open until `close_unused` finds no other owner.
  Result<std::shared_ptr<Socket>> acquire(const os::ListenerOptions& options, const std::string& service);
  void set_options(Socket& socket, os::ListenerOptions options);
  Socket* find(const Address& address) const;
  void close_unused();
  // Waits for the keeper to close its copies of those, so that their addresses are free. False if there were
  // none.
  bool await_closed() { return std::exchange(closed_some_, false) && context_.keeper.confirm(); }

  void repair(Socket& socket);

 private:
  void watch(Socket& socket);
  void keep(Socket& socket);
  void repair_all();

  Context& context_;
  std::function<void(const Address&)> rebound_;
  std::map<std::string, std::shared_ptr<Socket>> sockets_;
  bool closed_some_ = false;
  Fd inotify_;
  std::optional<Watch> inotify_watch_;
  Timer patrol_;
};

// How a release wants each of its listeners.
Result<std::vector<os::ListenerOptions>> listener_options(const Release& release,
                                                          const std::vector<config::Listen>& all);

}  // namespace kume::daemon
