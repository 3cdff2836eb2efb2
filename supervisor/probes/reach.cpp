#include "probes/reach.h"

#include <poll.h>

#include <algorithm>

#include "config/units.h"
#include "probes/socket_diag.h"
#include "probes/worker_view.h"

namespace kume::probes {
namespace {

using namespace std::chrono_literals;

// Connections go out in bursts, which reach further down the line of waiting workers than single ones.
// The first bursts follow each other closely, and double. Later ones are spaced out, since the worker is
// then most likely starting or busy.
constexpr size_t kMaxBurst = 32;
constexpr int kQuickBursts = 12;
constexpr Duration kBurstInterval = 100ms;

// A server that takes one connection at a time is held up until we have looked at who accepted.
constexpr Duration kFirstLook = 200us;
constexpr Duration kSlowestLook = 20ms;

// The least evidence for calling a worker frozen.
constexpr size_t kMinIgnored = 100;
constexpr Duration kMinFrozen = 500ms;

class Search {
 public:
  Search(const Request& request, const SocketAddress& address, std::string_view greeting, SocketDiag diag)
      : request_(request), address_(address), greeting_(greeting), diag_(std::move(diag)) {}

  // Nothing if the time runs out.
  Result<std::optional<Connection>> run(const Waiter& waiter) {
    const TimePoint deadline = Clock::now() + request_.probe.timeout;
    for (int burst = 0; Clock::now() < deadline; ++burst) {
      if (burst >= kQuickBursts && !waiter.sleep(std::min(kBurstInterval, deadline - Clock::now()))) break;
      const WorkerView worker(request_.tag, request_.pid);
      if (burst == kQuickBursts / 2) baseline_ = {Clock::now(), worker.activity()};
      connect(std::min(kMaxBurst, size_t{1} << std::min(burst, 8)));
      for (Duration pause = kFirstLook; !pending_.empty() && Clock::now() < deadline;) {
        if (!waiter.sleep(pause)) return std::optional<Connection>();
        const size_t before = taken_;
        if (auto found = KUME_TRY(look(worker))) return found;
        pause = taken_ > before ? kFirstLook : std::min(2 * pause, kSlowestLook);
      }
    }
    return std::optional<Connection>();
  }

  Verdict conclude() const {
    const std::string timeout = config::duration_text(request_.probe.timeout);
    if (taken_ == 0) {
      return {Verdict::Kind::failed, refusal_.value_or("no worker accepted a connection within " + timeout)};
    }
    if (frozen()) return {Verdict::Kind::failed, "it is frozen: only other workers accepted for " + timeout};
    return {Verdict::Kind::unknown, "only other workers accepted for " + timeout};
  }

 private:
  void connect(size_t count) {
    while (pending_.size() < count) {
      Result<Fd> socket = start_connecting(address_);
      if (!socket) {
        refusal_ = socket.error().message;
        return;
      }
      pending_.push_back({*std::move(socket)});
    }
  }

  // Gives a connection that the worker has accepted, and closes those that others have.
  Result<std::optional<Connection>> look(const WorkerView& worker) {
    std::vector<std::pair<uint64_t, Connection>> accepted;
    for (Connection& connection : std::exchange(pending_, {})) {
      pollfd ended{.fd = connection.socket.get(), .events = POLLRDHUP};
      if (::poll(&ended, 1, 0) > 0) {
        int code = 0;
        socklen_t size = sizeof code;
        ::getsockopt(ended.fd, SOL_SOCKET, SO_ERROR, &code, &size);
        if (code == ECONNREFUSED) refusal_ = "cannot connect: Connection refused";
        taken_ += code != ECONNREFUSED;
        continue;
      }
      const FarEnd end = KUME_TRY(diag_.far_end(ended.fd));
      if (end.inode != 0) {
        accepted.emplace_back(end.inode, std::move(connection));
        continue;
      }
      if (end.deferred && connection.sent == 0) {
        connection.sent =
            std::max<ssize_t>(::send(ended.fd, greeting_.data(), greeting_.size(), MSG_NOSIGNAL), 0);
      }
      pending_.push_back(std::move(connection));
    }
    taken_ += accepted.size();
    const std::set<uint64_t> own = accepted.empty() ? std::set<uint64_t>() : KUME_TRY(worker.sockets());
    for (auto& [inode, connection] : accepted) {
      if (own.contains(inode)) return std::optional(std::move(connection));
    }
    return std::optional<Connection>();
  }

  // Losing every race proves nothing. But a worker that waits on the listener is at least woken by these
  // connections, and one that is too busy to sleep spends time in the kernel. This one is stopped,
  // deadlocked, or caught in a loop.
  bool frozen() const {
    if (!baseline_ || taken_ < kMinIgnored) return false;
    const auto& [since, before] = *baseline_;
    const Duration watched = Clock::now() - since;
    const WorkerView worker(request_.tag, request_.pid);
    const WorkerView::Activity now = worker.activity();
    return watched >= kMinFrozen && now.sleeps > 0 && now.sleeps == before.sleeps &&
           now.system_time == before.system_time && !worker.waits_its_turn();
  }

  const Request& request_;
  const SocketAddress& address_;
  std::string_view greeting_;
  SocketDiag diag_;
  std::vector<Connection> pending_;
  size_t taken_ = 0;  // connections that some worker accepted
  std::optional<std::string> refusal_;
  std::optional<std::pair<TimePoint, WorkerView::Activity>> baseline_;
};

Verdict cannot_tell(const Error& cause) {
  return {Verdict::Kind::unknown, "cannot tell which worker accepts: " + cause.message};
}

}  // namespace

std::variant<Connection, Verdict> reach_worker(const Request& request, const SocketAddress& address,
                                               std::string_view greeting, const Waiter& waiter) {
  auto diag = SocketDiag::open();
  if (!diag) return cannot_tell(diag.error());
  Search search(request, address, greeting, *std::move(diag));
  auto found = search.run(waiter);
  if (!found) return cannot_tell(found.error());
  if (*found) return std::move(**found);
  return search.conclude();
}

}  // namespace kume::probes
