#include "probes/reach.h"

#include <poll.h>

#include <algorithm>
#include <condition_variable>

#include "config/units.h"
#include "os/process_tree.h"
#include "probes/far_end.h"
#include "probes/worker_view.h"

namespace kume::probes {
namespace {

using namespace std::chrono_literals;

// Connections go out in bursts, which reach further down the line of waiting workers than single ones.
// The first bursts follow each other closely, and double. Later ones are spaced out, since the worker is
// then most likely starting or busy.
constexpr int kDoublings = 5;
constexpr int kQuickBursts = 12;
constexpr Duration kBurstInterval = 100ms;

// A server that takes one connection at a time is held up until we have looked at who accepted.
constexpr Duration kFirstLook = 200us;
constexpr Duration kSlowestLook = 20ms;

// The least evidence for calling a worker frozen.
constexpr size_t kMinIgnored = 100;
constexpr Duration kMinFrozen = 500ms;

// One probe's wait for its worker.
struct Seeker {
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

// Losing every race proves nothing. But a worker that waits on the listener is at least woken by these
// connections, and one that is too busy to sleep spends time in the kernel. One that does neither is
// stopped, deadlocked, or caught in a loop.
bool is_frozen(const Seeker& seeker) {
  if (!seeker.baseline || seeker.taken < kMinIgnored) return false;
  const auto& [since, before] = *seeker.baseline;
  const WorkerView::Activity now = seeker.worker.activity();
  return Clock::now() - since >= kMinFrozen && now.sleeps > 0 && now.sleeps == before.sleeps &&
         now.system_time == before.system_time && !seeker.worker.waits_its_turn();
}

Verdict out_of_time(const Seeker& seeker) {
  const std::string timeout = config::duration_text(seeker.request.probe.timeout);
  if (seeker.taken == 0) {
    return {Verdict::Kind::failed,
            seeker.refusal.value_or("no worker accepted a connection within " + timeout)};
  }
  const std::string reason = "only other workers accepted for " + timeout;
  if (is_frozen(seeker)) return {Verdict::Kind::failed, "it is frozen: " + reason};
  return {Verdict::Kind::unknown, reason};
}

}  // namespace

// The connections to one listener. One seeker's thread at a time makes and sorts them for all.
class Switchboard::Search {
 public:
  Search(const SocketAddress& address, std::string_view greeting, Caller caller)
      : address_(address), greeting_(greeting), caller_(caller) {}

  std::variant<Connection, Verdict> join(const Request& request, const Waiter& waiter) {
    if (!diag_) return cannot_tell(diag_.error());
    Seeker self{request, WorkerView(request.pid, {})};
    const TimePoint deadline = Clock::now() + request.probe.timeout;
    std::unique_lock lock(mutex_);
    seekers_.push_back(&self);
    changed_.wait_until(lock, deadline, [&] { return self.outcome || !driven_; });
    if (!driven_) {
      driven_ = true;
      drive(self, deadline, [&](Duration duration) {
        lock.unlock();
        const bool go_on = waiter.sleep(std::min(duration, deadline - Clock::now()));
        lock.lock();
        return go_on;
      });
      driven_ = false;
      changed_.notify_all();
    }
    std::erase(seekers_, &self);
    lock.unlock();
    return self.outcome ? *std::move(self.outcome) : out_of_time(self);
  }

 private:
  void drive(const Seeker& self, TimePoint deadline, const std::function<bool(Duration)>& sleep) {
    for (Duration pause = kFirstLook; !self.outcome && Clock::now() < deadline;) {
      if (pending_.empty()) {
        const auto fresh = [](const Seeker* seeker) { return seeker->bursts < kQuickBursts; };
        if (std::none_of(seekers_.begin(), seekers_.end(), fresh) && !sleep(kBurstInterval)) return;
        burst();
      }
      if (!sleep(pause)) return;
      pause = look() ? kFirstLook : std::min(2 * pause, kSlowestLook);
    }
  }

  void refresh_workers() {
    std::set<os::Tag> tags;
    for (const Seeker* seeker : seekers_) tags.insert(seeker->request.tag);
    auto trees = os::tagged_processes([&](pid_t pid) { return !tags.contains(os::tag_of(pid).value_or(0)); });
    for (Seeker* seeker : seekers_)
      seeker->worker = WorkerView(seeker->request.pid, trees[seeker->request.tag]);
  }

  void burst() {
    refresh_workers();
    size_t count = 0;
    for (Seeker* seeker : seekers_) {
      if (seeker->bursts == kDoublings) seeker->baseline = {Clock::now(), seeker->worker.activity()};
      count += size_t{1} << std::min(seeker->bursts++, kDoublings);
    }
    while (pending_.size() < std::min(count, size_t{1} << kDoublings)) {
      Result<Fd> socket = start_connecting(address_, caller_);
      if (!socket) return refuse(socket.error());
      pending_.push_back({*std::move(socket)});
    }
  }

  void refuse(const Error& cause) {
    for (Seeker* seeker : seekers_) seeker->refusal = cause.message;
    if (is_shortage(cause)) give_up(cause);
  }

  void give_up(const Error& cause) {
    for (Seeker* seeker : std::exchange(seekers_, {})) seeker->outcome = cannot_tell(cause);
    changed_.notify_all();
  }

  // Hands out the connections that have been accepted, and closes those that no one wants. False if
  // there were none.
  bool look() {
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
      } else if (const Result<FarEnd> end = far_end(*diag_, ended.fd); !end) {
        give_up(end.error());
      } else if (end->inode != 0) {
        accepted.emplace(end->inode, std::move(connection));
      } else {
        if (end->deferred && connection.sent == 0) {
          connection.sent = ::send(ended.fd, greeting_.data(), greeting_.size(), MSG_NOSIGNAL) == 1 ? 1 : 0;
        }
        pending_.push_back(std::move(connection));
      }
    }
    const size_t taken = accepted.size() + closed;
    for (Seeker* seeker : seekers_) {
      seeker->taken += taken;
      if (!accepted.empty()) offer(*seeker, accepted);
    }
    if (std::erase_if(seekers_, [](const Seeker* seeker) { return seeker->outcome.has_value(); }) > 0)
      changed_.notify_all();
    return taken > 0;
  }

  static void offer(Seeker& seeker, std::map<uint64_t, Connection>& accepted) {
    const auto own = seeker.worker.sockets();
    if (!own) {
      seeker.outcome = cannot_tell(own.error());
      return;
    }
    const auto found = std::find_if(accepted.begin(), accepted.end(),
                                    [&](const auto& one) { return own->contains(one.first); });
    if (found != accepted.end()) seeker.outcome = std::move(accepted.extract(found).mapped());
  }

  const SocketAddress address_;
  const std::string greeting_;
  const Caller caller_;
  const Result<os::SockDiag> diag_ = os::SockDiag::open();
  std::mutex mutex_;
  std::condition_variable changed_;
  bool driven_ = false;
  std::vector<Seeker*> seekers_;
  std::vector<Connection> pending_;  // not accepted yet
};

std::variant<Connection, Verdict> Switchboard::reach(const Request& request, const SocketAddress& address,
                                                     std::string_view greeting, const Waiter& waiter) {
  std::unique_lock lock(mutex_);
  std::erase_if(searches_, [](const auto& entry) { return entry.second.expired(); });
  auto& known =
      searches_[std::string(reinterpret_cast<const char*>(address.get()), address.size).append(greeting)];
  std::shared_ptr<Search> search = known.lock();
  if (!search)
    known = search =
        std::make_shared<Search>(address, greeting, request.knock ? Caller::knock : Caller::probe);
  lock.unlock();
  return search->join(request, waiter);
}

}  // namespace kume::probes
