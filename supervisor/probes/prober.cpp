#include "probes/prober.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <map>

#include "common/thread.h"
#include "config/units.h"
#include "probes/http.h"
#include "probes/probe_connector.h"

namespace kume::probes {
namespace {

using Kind = Verdict::Kind;

bool is_local(const Address& address) {
  const auto any_port = socket_address({.host = address.host});
  if (!any_port) return false;
  const Fd socket(::socket(any_port->family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return ::bind(socket.get(), any_port->get(), any_port->size) == 0;
}

// A URL or an address may be just another way to name the service's own listener.
std::optional<size_t> own_listener(const Request& request, const Address& address) {
  const auto found = std::ranges::find_if(request.listeners, [&](const Address& own) {
    return own == address || (own.is_wildcard() && own.port == address.port && is_local(address));
  });
  return found != request.listeners.end() ? std::optional<size_t>(found - request.listeners.begin())
                                          : std::nullopt;
}

Verdict status_verdict(int status, const std::vector<int>& wanted) {
  const bool good = wanted.empty() ? status >= 200 && status < 400
                                   : std::find(wanted.begin(), wanted.end(), status) != wanted.end();
  return good ? Verdict{Kind::passed}
              : Verdict{Kind::failed, fmt::format("HTTP status {}", status), 0, status};
}

// Runs one probe. An HTTP connection is left in `used`, for the caller to read the rest of the response.
// `other_port` is set if the target is not one of the service's listeners.
Result<Verdict> attempt(const Request& request, ProbeConnector& connector, const Waiter& waiter, Fd& used,
                        uint16_t& other_port) {
  const config::Probe& probe = request.probe;
  const bool http = probe.kind == config::Probe::Kind::http;
  const Target target = http ? KUME_TRY(http_target(request)) : Target{KUME_TRY(parse_target(probe.target))};
  const SocketAddress address = KUME_TRY(socket_address(target.address.reachable()));
  const std::string_view text = target.request;

  Connection connection;
  TimePoint deadline = Clock::now() + probe.timeout;
  const std::optional<size_t> own = own_listener(request, target.address.reachable());
  if (!own) other_port = target.address.port;
  if (own && *own < request.private_listeners.size() && request.private_listeners[*own]) {
    connection.socket = KUME_TRY(connect_to(*request.private_listeners[*own], waiter, deadline));
  } else if (own && !request.alone) {
    auto connected = connector.connect(request, address, request.knock ? "\n" : text.substr(0, 1), waiter);
    if (const auto* verdict = std::get_if<Verdict>(&connected)) return *verdict;
    connection = std::get<Connection>(std::move(connected));
    deadline = Clock::now() + probe.timeout;  // time lost to other workers' accepts does not count
  } else {
    connection.socket = KUME_TRY(connect_to(address, waiter, deadline));
  }
  if (!http) return Verdict{Kind::passed};
  KUME_TRY(send_all(connection.socket.get(), text.substr(connection.sent), waiter, deadline));
  const int status = KUME_TRY(read_status(connection.socket.get(), waiter, deadline));
  used = std::move(connection.socket);
  return status_verdict(status, probe.status);
}

Verdict failure(const Error& cause, Duration timeout) {
  if (cause.code == ETIMEDOUT) return {Kind::failed, "no answer within " + config::duration_text(timeout)};
  return {is_shortage(cause) ? Kind::unknown : Kind::failed, cause.message};
}

// Each probe has a thread for as long as it runs: name servers and /proc can both be slow.
class ThreadProber final : public Prober {
 public:
  explicit ThreadProber(EventLoop& loop) : loop_(loop) { shared_->owner = this; }

  ~ThreadProber() override {
    std::unique_lock lock(shared_->mutex);
    shared_->owner = nullptr;
    ::eventfd_write(shared_->cancel.get(), 1);
    // Cancelled threads end well within this, except those blocked in a DNS lookup.
    shared_->idle.wait_for(lock, std::chrono::milliseconds(100), [this] { return shared_->running == 0; });
  }

  void run(Request request, std::function<void(Verdict)> done) override {
    const uint64_t id = ++last_id_;
    callbacks_.emplace(id, std::move(done));
    ++shared_->running;
    Result<std::thread> thread = start_thread(work, shared_, id, std::move(request));
    if (thread) return thread->detach();
    --shared_->running;
    report(shared_, id, {Kind::unknown, thread.error().message});
  }

 private:
  struct Shared {
    Fd cancel{::eventfd(0, EFD_CLOEXEC)};
    ProbeConnector connector;
    std::mutex mutex;
    std::condition_variable idle;
    ThreadProber* owner = nullptr;
    std::atomic<int> running = 0;
  };

  static void work(const std::shared_ptr<Shared>& shared, uint64_t id, const Request& request) {
    const Waiter waiter(shared->cancel.get());
    Fd used;
    uint16_t other_port = 0;
    const Result<Verdict> outcome = attempt(request, shared->connector, waiter, used, other_port);
    Verdict verdict = outcome ? *outcome : failure(outcome.error(), request.probe.timeout);
    if (!outcome && outcome.error().code == ETIMEDOUT) verdict.hung_at = other_port;
    report(shared, id, verdict);
    if (used) discard_rest(used.get(), waiter);
    const std::lock_guard lock(shared->mutex);
    if (--shared->running == 0) shared->idle.notify_all();
  }

  static void report(const std::shared_ptr<Shared>& shared, uint64_t id, const Verdict& verdict) {
    const std::lock_guard lock(shared->mutex);
    if (shared->owner == nullptr) return;
    shared->owner->loop_.post([shared, id, verdict] {
      if (shared->owner != nullptr) shared->owner->callbacks_.extract(id).mapped()(verdict);
    });
  }

  EventLoop& loop_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  std::map<uint64_t, std::function<void(Verdict)>> callbacks_;
  uint64_t last_id_ = 0;
};

}  // namespace

std::unique_ptr<Prober> Prober::create(EventLoop& loop) { return std::make_unique<ThreadProber>(loop); }

}  // namespace kume::probes
