#include "proxy/port_watch.h"

#include <algorithm>

#include "preloader/hints.h"
#include "probes/worker_view.h"

namespace kume::proxy {

using namespace std::chrono_literals;
using probes::WorkerView;

PortWatch::PortWatch(EventLoop& loop, Subject subject, Callbacks callbacks)
    : subject_(std::move(subject)),
      callbacks_(std::move(callbacks)),
      address_{"127.0.0.1", subject_.port},
      timer_(loop, [this] { look(); }) {
  look();
}

void PortWatch::look() {
  const TimePoint now = Clock::now();
  // All workers that are up share one wake-up.
  const TimePoint next_second = std::chrono::floor<std::chrono::seconds>(now) + 1s;
  timer_.at(subject_.has_accepted ? next_second
                                  : now + std::clamp<Duration>((now - began_) / 10, 5ms, 100ms));
  const auto sockets = listeners_on(subject_.port);
  if (!sockets) problem_ = sockets.error().message;
  if (!sockets || sockets->empty()) return;

  if (!std::ranges::all_of(*sockets, [&](const auto& each) { return inodes_.contains(each.inode); })) {
    const Result<> own = inspect(*sockets);
    // One look is no proof, as the socket may have closed since the kernel listed it.
    const bool again = !problem_.empty();
    problem_ = own ? "" : own.error().message;
    if (!own && again && subject_.has_accepted) callbacks_.taken();
    if (own && !subject_.has_accepted) knock(address_);
    return;
  }
  if (subject_.has_accepted) return;
  subject_.has_accepted = std::ranges::all_of(*sockets, [](const auto& each) { return each.queued == 0; });
  problem_ = subject_.has_accepted ? ""
                                   : "it listens on $PORT, but has not accepted a connection; if it is only "
                                     "slow, raise `start_timeout`";
  if (subject_.has_accepted) callbacks_.accepting();
}

Result<> PortWatch::inspect(const std::vector<ListeningSocket>& sockets) {
  const auto holds_all = [&](const WorkerView& view) {
    const auto held = view.sockets();
    // /proc hides the descriptors of a setuid program from an ordinary user.
    return std::ranges::all_of(sockets, [&](const ListeningSocket& each) {
      return held ? held->contains(each.inode) : each.uid == subject_.uid;
    });
  };
  WorkerView view(subject_.pid, {});
  if (!holds_all(view)) view = WorkerView(subject_.pid, subject_.tree());
  if (!holds_all(view)) return error("another process listens on its $PORT, {}", subject_.port);

  exposed_ = false;
  for (const ListeningSocket& socket : sockets) {
    if (socket.confined || socket.address.is_loopback()) continue;
    const Fd copy = view.copy_socket(socket.inode);
    if (!copy || !confine_to_loopback(copy.get())) exposed_ = true;
  }
  const Address address = KUME_TRY(loopback_address(sockets));
  if (inodes_.empty()) address_ = address;
  inodes_.clear();
  for (const ListeningSocket& socket : sockets) inodes_.insert(socket.inode);
  return {};
}

std::string explain_unbound_port(const std::vector<pid_t>& tree, const std::vector<std::string>& last_lines,
                                 bool overlapped) {
  constexpr std::string_view kWayOut =
      "behind the proxy each worker must bind its own $PORT, so have it read that variable, or put ${PORT} "
      "in its command";
  constexpr std::string_view kLauncher = "if it only launches another program, set `pass: preload`";
  if (preloader::complains_of_address(last_lines))
    return fmt::format(
        "it tried to bind a port that is in use; {}; {}{}", kWayOut, kLauncher,
        overlapped
            ? "; if that port is a second one, which the worker that it replaces holds, set `overlap: false`"
            : "");
  if (tree.empty()) return "";
  const std::set<uint16_t> ports = WorkerView(tree[0], tree).listening_ports();
  if (ports.empty())
    return fmt::format("it has not listened on $PORT; if it is only slow, raise `start_timeout`; {}",
                       kLauncher);
  return fmt::format("it listens on port {}, not on $PORT; {}; {}", *ports.begin(), kWayOut, kLauncher);
}

}  // namespace kume::proxy
