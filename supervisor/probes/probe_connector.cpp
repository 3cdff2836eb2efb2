#include "probes/probe_connector.h"

#include <poll.h>

#include <algorithm>
#include <condition_variable>

#include "config/units.h"
#include "os/process_tree.h"
#include "probes/server_socket.h"
#include "probes/worker_view.h"

namespace kume::probes {
namespace {

using namespace std::chrono_literals;

// Connections are made in bursts, because single ones would all go to the first worker in the kernel's wait
// queue. The first bursts follow each other closely and double in size. Later ones are spaced out, since the
// worker is then most likely starting or busy.
constexpr int kDoublings = 5;
constexpr int kQuickBursts = 12;
constexpr Duration kBurstInterval = 100ms;

// How soon to check who accepted. A server that handles one connection at a time is blocked until then.
constexpr Duration kFirstCheck = 200us;
constexpr Duration kSlowestCheck = 20ms;

// A worker counts as frozen only after others have accepted this many connections, over this long.
constexpr size_t kMinIgnored = 100;
constexpr Duration kMinFrozen = 500ms;

// A probe that is waiting for its worker to accept a connection.
struct WaitingProbe {
  const Request& request;
  WorkerView worker;
  int bursts = 0;
  size_t taken = 0;  // connections that some worker accepted meanwhile
  std::optional<std::string> refusal;
  std::optional<std::pair<TimePoint, WorkerView::Activity>> baseline;
  std::optional<std::variant<Connection, Verdict>> outcome;
};

Verdict cannot_tell(const Error& cause) {
  return {Verdict::Kind::unknown, "cannot tell which worker accepts: " + cause.message};
}

// That other workers accept every connection proves nothing. But a worker that waits on the listener is at
// least woken by these connections, and one that is too busy to sleep uses system time. One that does neither
// is stopped, deadlocked, or caught in a loop.
bool is_frozen(const WaitingProbe& probe) {
  if (!probe.baseline || probe.taken < kMinIgnored) return false;
  const auto& [since, before] = *probe.baseline;
  const WorkerView::Activity now = probe.worker.activity();
  return Clock::now() - since >= kMinFrozen && now.sleeps > 0 && now.sleeps == before.sleeps &&
         now.system_time == before.system_time && !probe.worker.waits_its_turn();
}

Verdict timeout_verdict(const WaitingProbe& probe) {
  const std::string timeout = config::duration_text(probe.request.probe.timeout);
  if (probe.taken == 0) {
    return {Verdict::Kind::failed,
            probe.refusal.value_or("no worker accepted a connection within " + timeout)};
  }
  const std::string reason = "only other workers accepted for " + timeout;
  if (is_frozen(probe)) return {Verdict::Kind::failed, "it is frozen: " + reason};
  return {Verdict::Kind::unknown, reason};
}

}  // namespace

// The connection attempts on one listener. The thread of one waiting probe makes them and hands them out to
// all the probes; when it is done, another takes over.
class ProbeConnector::Search {
 public:
  Search(const SocketAddress& address, std::string_view first_byte, Caller caller)
      : address_(address), first_byte_(first_byte), caller_(caller) {}

  std::variant<Connection, Verdict> join(const Request& request, const Waiter& waiter) {
    if (!diag_) return cannot_tell(diag_.error());
    WaitingProbe self{request, WorkerView(request.pid, {})};
    const TimePoint deadline = Clock::now() + request.probe.timeout;
    std::unique_lock lock(mutex_);
    probes_.push_back(&self);
    changed_.wait_until(lock, deadline, [&] { return self.outcome || !connecting_; });
    if (!connecting_) {
      connecting_ = true;
      connect_until_accepted(self, deadline, [&](Duration duration) {
        lock.unlock();
        const bool go_on = waiter.sleep(std::min(duration, deadline - Clock::now()));
        lock.lock();
        return go_on;
      });
      connecting_ = false;
      changed_.notify_all();
    }
    std::erase(probes_, &self);
    lock.unlock();
    return self.outcome ? *std::move(self.outcome) : timeout_verdict(self);
  }

 private:
  void connect_until_accepted(const WaitingProbe& self, TimePoint deadline,
                              const std::function<bool(Duration)>& sleep) {
    for (Duration pause = kFirstCheck; !self.outcome && Clock::now() < deadline;) {
      if (pending_.empty()) {
        const auto fresh = [](const WaitingProbe* probe) { return probe->bursts < kQuickBursts; };
        if (std::none_of(probes_.begin(), probes_.end(), fresh) && !sleep(kBurstInterval)) return;
        burst();
      }
      if (!sleep(pause)) return;
      pause = collect_accepted() ? kFirstCheck : std::min(2 * pause, kSlowestCheck);
    }
  }

  void refresh_workers() {
    std::set<os::Tag> tags;
    for (const WaitingProbe* probe : probes_) tags.insert(probe->request.tag);
    auto trees = os::tagged_processes([&](pid_t pid) { return !tags.contains(os::tag_of(pid).value_or(0)); });
    for (WaitingProbe* probe : probes_)
      probe->worker = WorkerView(probe->request.pid, trees[probe->request.tag]);
  }

  void burst() {
    refresh_workers();
    size_t count = 0;
    for (WaitingProbe* probe : probes_) {
      if (probe->bursts == kDoublings) probe->baseline = {Clock::now(), probe->worker.activity()};
      count += size_t{1} << std::min(probe->bursts++, kDoublings);
    }
    while (pending_.size() < std::min(count, size_t{1} << kDoublings)) {
      Result<Fd> socket = start_connecting(address_, caller_);
      if (!socket) return refuse(socket.error());
      pending_.push_back({*std::move(socket)});
    }
  }

  void refuse(const Error& cause) {
    for (WaitingProbe* probe : probes_) probe->refusal = cause.message;
    if (is_shortage(cause)) give_up(cause);
  }

  void give_up(const Error& cause) {
    for (WaitingProbe* probe : std::exchange(probes_, {})) probe->outcome = cannot_tell(cause);
    changed_.notify_all();
  }

  // Hands out the connections that have been accepted, and closes those that no one wants. False if
  // there were none.
  bool collect_accepted() {
    std::map<uint64_t, Connection> accepted;
    size_t closed = 0;
    for (Connection& connection : std::exchange(pending_, {})) {
      pollfd ended{.fd = connection.socket.get(), .events = POLLRDHUP};
      if (::poll(&ended, 1, 0) > 0) {
        const Result<> state = connection_state(ended.fd);
        if (!state && state.error().code == ECONNREFUSED) {
          refuse(state.error());
        } else {
          ++closed;
        }
      } else if (const Result<ServerSocket> end = find_server_socket(*diag_, ended.fd); !end) {
        give_up(end.error());
      } else if (end->inode != 0) {
        accepted.emplace(end->inode, std::move(connection));
      } else {
        if (end->deferred && connection.sent == 0) {
          connection.sent =
              ::send(ended.fd, first_byte_.data(), first_byte_.size(), MSG_NOSIGNAL) == 1 ? 1 : 0;
        }
        pending_.push_back(std::move(connection));
      }
    }
    const size_t taken = accepted.size() + closed;
    for (WaitingProbe* probe : probes_) {
      probe->taken += taken;
      if (!accepted.empty()) assign_connection(*probe, accepted);
    }
    if (std::erase_if(probes_, [](const WaitingProbe* probe) { return probe->outcome.has_value(); }) > 0)
      changed_.notify_all();
    return taken > 0;
  }

  static void assign_connection(WaitingProbe& probe, std::map<uint64_t, Connection>& accepted) {
    const auto own = probe.worker.sockets();
    if (!own) {
      probe.outcome = cannot_tell(own.error());
      return;
    }
    const auto found = std::find_if(accepted.begin(), accepted.end(),
                                    [&](const auto& one) { return own->contains(one.first); });
    if (found != accepted.end()) probe.outcome = std::move(accepted.extract(found).mapped());
  }

  const SocketAddress address_;
  const std::string first_byte_;
  const Caller caller_;
  const Result<os::SockDiag> diag_ = os::SockDiag::open();
  std::mutex mutex_;
  std::condition_variable changed_;
  bool connecting_ = false;
  std::vector<WaitingProbe*> probes_;
  std::vector<Connection> pending_;  // not accepted yet
};

std::variant<Connection, Verdict> ProbeConnector::connect(const Request& request,
                                                          const SocketAddress& address,
                                                          std::string_view first_byte, const Waiter& waiter) {
  std::unique_lock lock(mutex_);
  std::erase_if(searches_, [](const auto& entry) { return entry.second.expired(); });
  auto& known =
      searches_[std::string(reinterpret_cast<const char*>(address.get()), address.size).append(first_byte)];
  std::shared_ptr<Search> search = known.lock();
  if (!search)
    known = search =
        std::make_shared<Search>(address, first_byte, request.knock ? Caller::knock : Caller::probe);
  lock.unlock();
  return search->join(request, waiter);
}

}  // namespace kume::probes
