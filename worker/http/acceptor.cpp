#include "http/acceptor.h"

#include <poll.h>

#include <algorithm>

#include "base/log.h"

namespace kume::http {
namespace {

using namespace std::chrono_literals;

constexpr Duration kShortestPause = 1ms;
constexpr Duration kLongestPause = 16ms;
constexpr Duration kPauseAfterFailure = 50ms;
constexpr Duration kMissedWakeupInterval = 500ms;
constexpr Duration kMissedWakeupRecheck = 20ms;

// Errors of accept that mean an empty queue, or concern only one connection.
bool harmless(int code) {
  return code == EAGAIN || code == ECONNABORTED || code == EINTR || code == EPROTO || code == EPERM;
}

}  // namespace

Acceptor::Acceptor(EventLoop& loop, Peers& peers, Listeners listeners,
                   std::function<void(Accepted)> on_accept)
    : loop_(loop),
      peers_(peers),
      listeners_(std::move(listeners)),
      on_accept_(std::move(on_accept)),
      balance_(peers),
      pause_timer_(loop, [this] { recheck_load(); }),
      missed_wakeup_timer_(loop, [this] { check_missed_wakeup(); }) {
  resume();
  peers_.set_flag(kPeerAccepting, true);
  if (listeners_.shared) missed_wakeup_timer_.after(kMissedWakeupInterval);
}

void Acceptor::resume() {
  for (size_t index = 0; index < listeners_.sockets.size(); ++index) {
    watches_.push_back(std::make_unique<Watch>(loop_, listeners_.sockets[index].get(),
                                               EPOLLIN | EPOLLEXCLUSIVE,
                                               [this, index](uint32_t) { accept_one(index); }));
    // No other worker was woken for this connection, so it must not wait behind a slow request.
    watches_.back()->put_first();
  }
}

void Acceptor::pause(Duration length) {
  watches_.clear();
  pause_length_ = length;
  pause_timer_.after(length);
}

void Acceptor::accept_one(size_t index) {
  std::optional<Accepted> client = accept_from(listeners_.sockets[index]);
  if (!client) return;
  if (balance_.should_yield(loop_.woke_at(), false)) {
    pause(kShortestPause);
  } else if (listeners_.shared) {
    watches_[index]->requeue();
  }
  on_accept_(std::move(*client));
}

std::optional<Accepted> Acceptor::accept_from(const Fd& listener) {
  Accepted client{};
  socklen_t size = sizeof client.address;
  client.socket.reset(::accept4(listener.get(), reinterpret_cast<sockaddr*>(&client.address), &size,
                                SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (client.socket) return client;
  if (harmless(errno)) return std::nullopt;
  // Out of descriptors or memory, or the listener was shut down. It stays readable, so trying on would spin.
  if (loop_.woke_at() >= quiet_until_) {
    log_message("{}; pausing", errno_error("cannot accept a connection").message);
    quiet_until_ = loop_.woke_at() + 1min;
  }
  peers_.set_flag(kPeerAccepting, false);
  pause(kPauseAfterFailure);
  return std::nullopt;
}

void Acceptor::recheck_load() {
  peers_.set_flag(kPeerAccepting, true);
  const bool queued = any_queued();
  if (!balance_.should_yield(loop_.woke_at(), queued)) return resume();
  // Idle connections can keep a worker above its peers for hours, so it checks less often while all is quiet.
  pause(queued ? kShortestPause : std::min(2 * pause_length_, kLongestPause));
}

// If a worker is killed just after the kernel woke it for a connection, no other worker is woken. So poll for
// connections left in the queue. It takes two sightings, to give a live worker time to accept.
void Acceptor::check_missed_wakeup() {
  const bool queued = !watches_.empty() && any_queued();
  if (queued && saw_queued_) {
    for (const auto& watch : watches_) watch->requeue();  // epoll looks at the queue afresh
  }
  saw_queued_ = queued && !saw_queued_;
  missed_wakeup_timer_.after(saw_queued_ ? kMissedWakeupRecheck : kMissedWakeupInterval);
}

bool Acceptor::any_queued() const {
  return std::any_of(listeners_.sockets.begin(), listeners_.sockets.end(), [](const Fd& listener) {
    pollfd query{.fd = listener.get(), .events = POLLIN};
    return ::poll(&query, 1, 0) > 0;
  });
}

void Acceptor::close() {
  watches_.clear();
  // Accept once more from a shared listener, in case this worker was the one woken. Empty a listener of our
  // own, as closing it would reset its queued connections.
  const size_t most = listeners_.shared ? 1 : SOMAXCONN;
  std::vector<Accepted> last;
  for (const Fd& listener : listeners_.sockets) {
    for (size_t taken = 0; taken < most; ++taken) {
      std::optional<Accepted> client = accept_from(listener);
      if (!client) break;
      last.push_back(std::move(*client));
    }
  }
  listeners_.sockets.clear();
  pause_timer_.cancel();
  missed_wakeup_timer_.cancel();
  peers_.set_flag(kPeerAccepting, false);
  for (Accepted& client : last) on_accept_(std::move(client));
}

}  // namespace kume::http
