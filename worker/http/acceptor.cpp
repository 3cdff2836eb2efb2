#include "http/acceptor.h"

#include <poll.h>

#include <algorithm>

#include "base/say.h"

namespace kume::http {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFirstLook = 1ms;
constexpr Duration kLongestLook = 16ms;
constexpr Duration kPauseAfterFailure = 50ms;
constexpr Duration kStrandedLook = 500ms;
constexpr Duration kStrandedWait = 20ms;

// Besides an empty queue, accept reports the fate of single connections.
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
      outside_timer_(loop, [this] { look_from_outside(); }),
      stranded_timer_(loop, [this] { look_for_stranded(); }) {
  join_line();
  peers_.set_flag(kPeerAccepting, true);
  if (listeners_.shared) stranded_timer_.after(kStrandedLook);
}

void Acceptor::join_line() {
  for (size_t index = 0; index < listeners_.sockets.size(); ++index) {
    watches_.push_back(std::make_unique<Watch>(loop_, listeners_.sockets[index].get(),
                                               EPOLLIN | EPOLLEXCLUSIVE,
                                               [this, index](uint32_t) { take_turn(index); }));
    // No other worker was woken for this connection, so it must not wait behind a slow request.
    watches_.back()->put_first();
  }
}

void Acceptor::leave_line(Duration until_next_look) {
  watches_.clear();
  outside_interval_ = until_next_look;
  outside_timer_.after(until_next_look);
}

void Acceptor::take_turn(size_t index) {
  std::optional<Accepted> client = accept_from(listeners_.sockets[index]);
  if (!client) return;
  if (balance_.should_yield(loop_.woke_at(), false)) {
    leave_line(kFirstLook);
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
    say("{}; pausing", errno_error("cannot accept a connection").message);
    quiet_until_ = loop_.woke_at() + 1min;
  }
  peers_.set_flag(kPeerAccepting, false);
  leave_line(kPauseAfterFailure);
  return std::nullopt;
}

void Acceptor::look_from_outside() {
  peers_.set_flag(kPeerAccepting, true);
  const bool queued = any_queued();
  if (!balance_.should_yield(loop_.woke_at(), queued)) return join_line();
  // Idle connections can keep a worker above its peers for hours, so it looks less often while all is quiet.
  leave_line(queued ? kFirstLook : std::min(2 * outside_interval_, kLongestLook));
}

// A worker that is killed just after its wake-up takes that wake-up with it. Looking twice leaves a live one
// the time to take its turn.
void Acceptor::look_for_stranded() {
  const bool queued = !watches_.empty() && any_queued();
  if (queued && saw_queued_) {
    for (const auto& watch : watches_) watch->requeue();  // epoll looks at the queue afresh
  }
  saw_queued_ = queued && !saw_queued_;
  stranded_timer_.after(saw_queued_ ? kStrandedWait : kStrandedLook);
}

bool Acceptor::any_queued() const {
  return std::any_of(listeners_.sockets.begin(), listeners_.sockets.end(), [](const Fd& listener) {
    pollfd query{.fd = listener.get(), .events = POLLIN};
    return ::poll(&query, 1, 0) > 0;
  });
}

void Acceptor::close() {
  watches_.clear();
  // One more from a shared listener, in case its wake-up came here. A queue of our own would be reset.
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
  outside_timer_.cancel();
  stranded_timer_.cancel();
  peers_.set_flag(kPeerAccepting, false);
  for (Accepted& client : last) on_accept_(std::move(client));
}

}  // namespace kume::http
