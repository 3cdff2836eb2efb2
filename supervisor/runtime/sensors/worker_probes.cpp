#include "runtime/sensors/worker_probes.h"

#include <algorithm>

#include "probes/worker_view.h"
#include "runtime/words.h"

namespace kume::runtime {
namespace {

using namespace std::chrono_literals;
namespace event = core::event;

constexpr Duration kExecProbeLook = 200ms;

event::ProbeEnded::Verdict verdict_of(probes::Verdict::Kind kind) {
  switch (kind) {
    case probes::Verdict::Kind::passed:
      return event::ProbeEnded::Verdict::passed;
    case probes::Verdict::Kind::failed:
      return event::ProbeEnded::Verdict::failed;
    case probes::Verdict::Kind::unknown:
      break;
  }
  return event::ProbeEnded::Verdict::unknown;
}

probes::Verdict not_started() { return {probes::Verdict::Kind::failed, "it could not be started"}; }

}  // namespace

WorkerProbes::WorkerProbes(EventLoop& loop, SharedHost host, HelperProcesses& helpers,
                           const WorkerProcesses& processes, const Listeners& listeners,
                           const DirectTraffic& traffic, const ProxiedTraffic& proxied, EventQueue& events)
    : loop_(loop),
      host_(std::move(host)),
      helpers_(helpers),
      processes_(processes),
      listeners_(listeners),
      traffic_(traffic),
      proxied_(proxied),
      events_(events),
      prober_(probes::Prober::create(loop)) {}

void WorkerProbes::run(const WorkerProcess& worker, const core::action::RunProbe& probe) {
  Entry& entry = entries_[worker.ref.id];
  entry.probe = std::make_shared<char>();
  const Done done = [this, &worker, &entry, purpose = probe.purpose, wanted = std::weak_ptr(entry.probe)](
                        const probes::Verdict& verdict, const std::string& private_reason) {
    if (wanted.expired()) return;
    entry.exec_timer.reset();
    entry.last_failure = verdict.kind == probes::Verdict::Kind::passed ? "" : private_reason;
    // A port that is not the worker's may be a proxy's, in front of it.
    if (verdict.hung_at != 0 && is_kept_from_queue(worker) &&
        !probes::WorkerView(worker.record.pid, processes_.tree(worker))
             .listening_ports()
             .contains(verdict.hung_at)) {
      events_.push(worker.ref, event::ProbeBlocked{});
    }
    events_.push(worker.ref,
                 event::ProbeEnded{purpose, verdict_of(verdict.kind), verdict.reason, verdict.status});
  };
  const bool exec = probe.probe.kind == config::Probe::Kind::exec;
  const Result<> begun = exec ? run_command(worker, probe.probe, done) : run_request(worker, probe, done);
  if (!begun) done(not_started(), begun.error().message);
}

Result<> WorkerProbes::run_command(const WorkerProcess& worker, const config::Probe& probe,
                                   const Done& done) {
  Entry& entry = entries_.at(worker.ref.id);
  config::Environment environment = KUME_TRY(worker.invocation(*host_).environment());
  environment["KUME_PID"] = std::to_string(worker.record.pid);
  if (const auto* session = traffic_.session(worker.ref.id); session != nullptr && session->gated()) {
    environment = KUME_TRY(traffic_.library_environment(worker, std::move(environment)));
    entry.exec_timer.emplace(loop_, [this, &worker] { check_exec_probe(worker); }).after(kExecProbeLook);
  }
  const auto make = [host = host_, release = worker.release, record = worker.record, command = probe.command,
                     environment = std::move(environment)] {
    return helper_request({*release, *host, record.slot, record.peer, record.port}, command,
                          [&](config::Environment& given) { given = environment; });
  };
  const auto judge = [done](const std::optional<core::Ending>& failure) {
    if (!failure) return done({probes::Verdict::Kind::passed}, "");
    if (const auto* error = std::get_if<StartError>(&*failure)) return done(not_started(), error->message);
    const std::string reason = "its command " + describe(*failure).reason;
    done({probes::Verdict::Kind::failed, reason}, reason);
  };
  entry.helper = helpers_.run(
      {.key = worker.release->pool_key("probe"), .make = make, .timeout = probe.timeout, .done = judge});
  return {};
}

Result<> WorkerProbes::run_request(const WorkerProcess& worker, const core::action::RunProbe& probe,
                                   const Done& done) {
  const Invocation invocation = worker.invocation(*host_);
  const preloader::Session* session = traffic_.session(worker.ref.id);
  probes::Request request{
      .probe = probe.probe, .tag = worker.record.tag, .pid = worker.record.pid, .alone = probe.alone};
  request.probe.target = KUME_TRY(config::expand(request.probe.target, invocation.variables()));
  for (auto& [name, value] : request.probe.headers)
    value = KUME_TRY(config::expand(value, invocation.variables()));
  for (const config::Listen& listen : worker.release->process.listen) {
    if (session != nullptr)
      request.private_listeners.push_back(session->private_address(request.listeners.size()));
    if (const proxy::PortWatch* own = proxied_.port_watch(worker.ref.id))
      request.private_listeners.emplace_back(KUME_TRY(socket_address(own->address())));
    request.listeners.push_back(listen.address);
  }
  prober_->run(std::move(request), [done](const probes::Verdict& verdict) { done(verdict, verdict.reason); });
  return {};
}

bool WorkerProbes::is_kept_from_queue(const WorkerProcess& worker) const {
  const preloader::Session* session = traffic_.session(worker.ref.id);
  return session != nullptr && session->gated() && session->progress().waiting &&
         listeners_.has_queue(worker.release->process.listen);
}

// A probe's program may lack the library, and so have connected to the shared listener.
void WorkerProbes::check_exec_probe(const WorkerProcess& worker) {
  Entry& entry = entries_.at(worker.ref.id);
  entry.exec_timer->after(kExecProbeLook);
  const auto pids =
      is_kept_from_queue(worker) ? processes_.descendants(helpers_.tag(*entry.helper)) : std::vector<pid_t>();
  if (pids.empty()) return;
  const auto called = probes::WorkerView(pids[0], pids).called_ports();
  const auto is_called = [&](const config::Listen& listen) { return called.contains(listen.address.port); };
  if (std::ranges::any_of(worker.release->process.listen, is_called))
    events_.push(worker.ref, event::ProbeBlocked{});
}

void WorkerProbes::watch_accepts(const WorkerProcess& worker, TimePoint settled) {
  const preloader::Session* session = traffic_.session(worker.ref.id);
  if (session == nullptr) return;
  Entry& entry = entries_[worker.ref.id];
  const AcceptCheck::Subject subject{*session, worker.release->process.listen, worker.record.pid,
                                     worker.record.tag, settled};
  entry.accept_check.emplace(loop_, *prober_, listeners_, subject, [this, &worker, &entry] {
    entry.accepts_unseen = true;
    events_.push(worker.ref, event::Accepting{.unseen = true});
  });
}

void WorkerProbes::stop_watching_accepts(core::WorkerId id) {
  if (entries_.contains(id)) entries_.at(id).accept_check.reset();
}

void WorkerProbes::cancel(core::WorkerId id) {
  if (!entries_.contains(id)) return;
  Entry& entry = entries_.at(id);
  entry.probe.reset();
  entry.exec_timer.reset();
  entry.accept_check.reset();
  if (entry.helper) helpers_.cancel(*entry.helper);
}

std::string WorkerProbes::last_failure(core::WorkerId id) const {
  return entries_.contains(id) ? entries_.at(id).last_failure : "";
}

bool WorkerProbes::accepts_unseen(core::WorkerId id) const {
  return entries_.contains(id) && entries_.at(id).accepts_unseen;
}

}  // namespace kume::runtime
