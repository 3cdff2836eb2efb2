#include "daemon/announce.h"

#include "config/units.h"
#include "core/restart_policy.h"

namespace kume::daemon {
namespace {

using Kind = core::Report::Kind;
using logs::Level;

std::optional<int> pid_of(const Workers& workers, core::WorkerId id) {
  const Worker* worker = workers.find(id);
  return worker != nullptr && worker->record().pid != 0 ? std::optional(worker->record().pid) : std::nullopt;
}

// What has become of the slot that the worker left.
std::string sequel(const core::Service& service, const Workers& workers, const core::Action& action) {
  if (action.slot >= static_cast<int>(service.slots().size())) return "";
  const core::Slot& slot = service.slots()[action.slot];
  if (slot.incumbent) {
    const auto pid = pid_of(workers, slot.incumbent->id);
    if (!pid) return "";
    return slot.incumbent->id > action.worker ? fmt::format("; replaced by pid {}", *pid)
                                              : fmt::format("; pid {} serves on", *pid);
  }
  if (const auto* backoff = std::get_if<core::Backoff>(&slot.vacancy)) {
    return "; next try in " +
           config::duration_text(std::max(backoff->until - Clock::now(), Duration::zero()));
  }
  const auto* rest = std::get_if<core::Rest>(&slot.vacancy);
  return rest != nullptr && !(rest->succeeded && service.policy().oneshot) ? "; it will not be restarted"
                                                                           : "";
}

// A job that is never retried has only failed, which `crash` says.
bool has_given_up(const core::Service& service, const core::Action& action) {
  if (action.slot >= static_cast<int>(service.slots().size())) return false;
  const core::Slot& slot = service.slots()[action.slot];
  const auto* rest = std::get_if<core::Rest>(&slot.vacancy);
  return !slot.incumbent && rest != nullptr && !rest->succeeded &&
         !(service.policy().oneshot && service.policy().restart == config::Restart::never);
}

}  // namespace

void announce(Context& context, const Workers& workers, const core::Action& action) {
  const core::Service* service = context.cluster.find(action.service);
  if (service == nullptr) return;
  const std::optional<int> pid = pid_of(workers, action.worker);
  const auto on_service = [&](Level level, logs::EventKind kind, const std::string& text) {
    context.journal.write(level, kind, action.service, text);
  };
  const auto on_worker = [&](Level level, logs::EventKind kind, const std::string& text) {
    const std::string who =
        pid ? fmt::format("worker {} (pid {})", action.slot, *pid) : fmt::format("worker {}", action.slot);
    context.journal.write(level, kind, action.service, who + " " + text, action.slot, pid);
  };
  const auto after = [&] {
    const core::Worker* state = service->find(action.slot, action.worker);
    return state != nullptr && pid ? " after " + config::duration_text(Clock::now() - state->started) : "";
  };

  if (const auto* spawn = std::get_if<core::Spawn>(&action.what); spawn != nullptr && pid) {
    on_worker(Level::info, logs::EventKind::start, fmt::format("started, generation {}", spawn->generation));
  }
  const auto* report = std::get_if<core::Report>(&action.what);
  if (report == nullptr) return;
  const std::string& detail = report->detail;
  switch (report->kind) {
    case Kind::ready:
      return on_worker(Level::info, logs::EventKind::ready, "is ready" + after());
    case Kind::exit:
      return on_worker(Level::info, logs::EventKind::exit,
                       detail + after() + sequel(*service, workers, action));
    case Kind::crash: {
      const core::Worker* state = service->find(action.slot, action.worker);
      const bool ended = state != nullptr && state->is<core::Remains>();
      on_worker(Level::error, logs::EventKind::crash,
                detail + (ended ? after() : "") + sequel(*service, workers, action));
      if (has_given_up(*service, action))
        on_worker(Level::error, logs::EventKind::gave_up,
                  "will not be tried again; the last time it " + detail);
      return;
    }
    case Kind::crash_loop:
      return on_worker(
          Level::error, logs::EventKind::crash_loop,
          fmt::format("has failed {} times in a row; the last time it {}", core::kCrashLoop, detail));
    case Kind::stopped:
      return on_worker(Level::info, logs::EventKind::stop, "has stopped: it " + detail);
    case Kind::unhealthy:
      return on_worker(Level::warning, logs::EventKind::unhealthy, detail);
    case Kind::rollout_started:
      return on_service(Level::info, logs::EventKind::rollout_started, "rolling out " + detail);
    case Kind::rollout_done:
      return on_service(Level::info, logs::EventKind::rollout_done, detail + " is in service");
    case Kind::rollout_failed:
      return on_service(Level::error, logs::EventKind::rollout_failed, "rolling back: a worker of " + detail);
    case Kind::skipped:
      return on_service(Level::warning, logs::EventKind::skipped, "skipped a scheduled run: " + detail);
    case Kind::ended:
      if (service->policy().essential)
        return on_service(Level::warning, logs::EventKind::ended,
                          "has ended and is essential, so everything stops");
      if (!service->is_ready())
        on_service(Level::error, logs::EventKind::ended, "has failed for good: its last worker " + detail);
  }
}

}  // namespace kume::daemon
