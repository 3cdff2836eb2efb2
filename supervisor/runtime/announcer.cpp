#include "runtime/announcer.h"

#include "common/overloaded.h"
#include "config/text.h"
#include "config/units.h"
#include "core/restart_policy.h"
#include "preloader/hints.h"
#include "runtime/words.h"

namespace kume::runtime {
namespace {

namespace report = core::report;
using logs::EventKind;
using logs::Level;

constexpr Duration kLongestWaitForPid = std::chrono::milliseconds(250);

std::string sentence_for(const core::Losses& losses) {
  std::vector<std::string> parts;
  const auto add = [&](int count, const char* noun, const char* fate) {
    if (count > 0)
      parts.push_back(fmt::format("{} {} {}", counted(count, noun), count == 1 ? "was" : "were", fate));
  };
  add(losses.requests, "request", "cut before the answer had ended");
  add(losses.streams, "connection", "cut that may have been in use");
  add(losses.idle, "connection", "closed with no request seen under way");
  return "was stopped with connections open: " + config::join(parts, "; ");
}

std::string sentence_for(const core::event::KillSent& sent) {
  return fmt::format("{}, so SIGKILL went to {}",
                     sent.forced             ? "had to end at once"
                     : sent.only_descendants ? "left processes that had not stopped in time (stop_timeout)"
                                             : "had not stopped in time (stop_timeout)",
                     sent.processes);
}

// Sets the peak memory of a worker that has ended, and the limit that ended it. Gives the words for them.
std::string add_usage(logs::Event& event, const WorkerProcess* process, const core::Worker* state,
                      const core::Ending& how) {
  if (const auto* measured = std::get_if<core::ending::TooMuchMemory>(&how))
    event.peak_rss_bytes = measured->used;
  if (event.peak_rss_bytes || (state != nullptr && state->unhealthy == core::Cause::memory))
    event.limit = "max_memory";
  if (std::holds_alternative<core::ending::OutOfMemory>(how)) event.limit = "resources.memory";
  if (process == nullptr || !process->exit_usage) return "";
  const auto& [peak, limit] = *process->exit_usage;
  event.peak_rss_bytes = std::max(peak, event.peak_rss_bytes.value_or(0));
  if (limit.empty()) return "";
  event.limit = limit;
  if (limit != "system_memory") return " on reaching " + limit;
  return fmt::format(" for lack of memory, at a peak of {}", config::size_text(peak));
}

}  // namespace

Announcer::Announcer(EventLoop& loop, const core::Services& services, const WorkerProcesses& processes,
                     const Releases& releases, EventLog& log, Clients& clients)
    : services_(services),
      processes_(processes),
      releases_(releases),
      log_(log),
      clients_(clients),
      wake_(loop, [] {}) {}

std::optional<int> Announcer::pid_of(core::WorkerId id) const {
  const WorkerProcess* process = processes_.find(id);
  return process != nullptr && process->has_run ? std::optional(process->record.pid) : std::nullopt;
}

std::string Announcer::uptime(const core::WorkerRef& worker) const {
  const core::Worker* state = services_.find(worker);
  return state != nullptr && pid_of(worker.id)
             ? " after " + config::duration_text(Clock::now() - state->started)
             : "";
}

logs::Event Announcer::event(const core::WorkerRef& about, logs::Level level, EventKind kind,
                             const std::string& text, const core::Ending* how,
                             const std::string& rest) const {
  logs::Event made{
      .level = level, .kind = kind, .service = about.service, .pid = pid_of(about.id), .message = text};
  if (about.id != 0) {
    made.slot = about.slot;
    made.message =
        fmt::format("worker {}{} {}", about.slot, made.pid ? fmt::format(" (pid {})", *made.pid) : "", text);
  }
  if (how == nullptr) return made;
  const api::ExitInfo info = runtime::describe(*how);
  const std::string usage = add_usage(made, processes_.find(about.id), services_.find(about), *how);
  made.public_message = made.message + info.public_reason + usage + rest;
  made.message += info.reason + usage + rest;
  return made;
}

void Announcer::add(const core::Report& reported) {
  const core::WorkerRef& about = reported.worker;
  const core::Service* service = services_.find(about.service);
  const auto say = [&](logs::Level level, EventKind kind, const std::string& text,
                       const core::Ending* how = nullptr) {
    then([this, made = event(about, level, kind, text, how)] { log_.write(made); });
  };
  std::visit(
      Overloaded{
          [&](const report::Started& each) {
            say(Level::info, EventKind::start, fmt::format("started, generation {}", each.generation));
          },
          [&](const report::Ready&) { say(Level::info, EventKind::ready, "is ready" + uptime(about)); },
          [&](const report::Lost& each) { add_loss(about, each); },
          [&](const report::CrashLoop& each) {
            say(Level::error, EventKind::crash_loop,
                fmt::format("has failed {} times in a row; the last time it ", core::kCrashLoop), &each.last);
          },
          [&](const report::Stopped& each) {
            say(Level::info, EventKind::stop, "has stopped: it ", &each.how);
          },
          [&](const report::Unhealthy& each) { say(Level::warning, EventKind::unhealthy, "", &each.why); },
          [&](const report::Hint& each) {
            say(Level::warning, EventKind::hint,
                "has not got ready: " + each.text.value_or(hint_of({.daemonized = true})));
          },
          [&](const report::AdmittedEarly&) {
            say(Level::warning, EventKind::hint,
                "takes connections before it is ready, since its probe seems to wait on the shared listener; "
                "give `ready` an `http` path to avoid that");
          },
          [&](const report::Unkillable& each) {
            say(Level::error, EventKind::killed,
                fmt::format("left {} processes that cannot be killed", each.processes));
          },
          [&](const report::RolloutStarted& each) {
            add_stage(about.service, Level::info, EventKind::rollout_started,
                      each.back ? "going back to " : "rolling out ", each.generation);
          },
          [&](const report::RolloutDone& each) {
            std::string rest = service != nullptr ? describe_evidence(*service, releases_) : "";
            if (!rest.empty()) rest.insert(0, "; ");
            if (service != nullptr && service->state().probation)
              rest += "; on probation for " + config::duration_text(std::chrono::ceil<std::chrono::seconds>(
                                                  service->state().probation->until - Clock::now()));
            add_stage(about.service, Level::info, EventKind::rollout_done, "every worker runs ",
                      each.generation, rest);
          },
          [&](const report::RolloutFailed& each) {
            add_stage(about.service, Level::error, EventKind::rollout_failed,
                      core::is_of_release(each.why) ? "rolling back " : "rolling back: a worker of ",
                      each.generation, core::is_of_release(each.why) ? ": " : " ", &each.why);
          },
          [&](const report::RolledBack& each) {
            add_stage(about.service, Level::warning, EventKind::rollback, "rolled back to ", each.generation);
          },
          [&](const report::Suspected& each) {
            add_stage(
                about.service, Level::warning, EventKind::probation, "trying ", each.previous,
                core::is_of_release(each.why) ? " again, as " : " again, as a worker of the new release ",
                &each.why);
          },
          [&](const report::Acquitted& each) {
            add_stage(about.service, Level::info, EventKind::probation, "the new release stays, as ",
                      each.previous, " does no better");
          },
          [&](const report::CannotStart& each) {
            const core::Ending how = each.error;
            say(Level::error, EventKind::crash, "", &how);
          },
          [&](const report::ServiceEnded&) {
            if (service == nullptr) return;
            if (service->policy().essential)
              return say(Level::warning, EventKind::ended, "has ended and is essential, so everything stops");
            if (const core::Exit* last = service->failure(); last != nullptr && !service->is_ready())
              say(Level::error, EventKind::ended, "has failed for good: its last worker ", &last->how);
          },
          [&](const report::RunSkipped& each) {
            const auto& needed = each.unready_dependency;
            say(Level::warning, EventKind::skipped,
                "skipped a scheduled run: " +
                    (needed ? *needed + " is not ready" : "the last run has not finished"));
          },
          [&](const report::Signalled& each) {
            say(Level::info, EventKind::command,
                fmt::format("sent {} to {}", config::signal_name(each.signal),
                            counted(each.workers, "worker")));
          },
          [&](const report::ShuttingDown& each) {
            say(Level::info, EventKind::shutdown,
                "shutting down, on " +
                    (each.signal ? config::signal_name(*each.signal) : "the shutdown command"));
          },
          [&](const core::Losses& each) { say(Level::warning, EventKind::cut, sentence_for(each)); },
          [&](const core::event::PortInUse& each) {
            say(Level::warning, EventKind::port, preloader::explain_port_of_predecessor(each.port));
          },
          [&](const core::event::ClientsQueued& each) {
            say(Level::warning, EventKind::queued,
                fmt::format("kept new clients waiting for up to {} while its connections ended; lower "
                            "`drain_timeout`, or set `overlap: true` if two can run at once",
                            config::duration_text(each.waited)));
          },
          [&](const core::event::KillSent& each) {
            say(Level::warning, EventKind::killed, sentence_for(each));
          },
      },
      reported.what);
}

void Announcer::add_stage(const std::string& service, logs::Level level, EventKind kind,
                          const std::string& before, int generation, const std::string& after,
                          const core::Ending* how) {
  const std::string start = fmt::format("{}generation {}", before, generation);
  logs::Event made = event({service}, level, kind, start + after, how);
  made.public_message = made.public_message.value_or(made.message);
  if (const auto release = releases_.find(service, generation); release && !release->link.path.empty()) {
    made.message.insert(start.size(), fmt::format(" ({})", release_name(release->link.path, release->root(),
                                                                        release->commit)));
  }
  then([this, made] { log_.write(made); });
}

// With what has become of the slot that the worker left.
void Announcer::add_loss(const core::WorkerRef& worker, const report::Lost& lost) {
  const core::Service* service = services_.find(worker.service);
  if (service == nullptr) return;
  const config::Policy& policy = service->policy();
  const core::Slot slot = worker.slot < service->slot_count() ? service->slots()[worker.slot] : core::Slot{};
  const core::Worker* state = services_.find(worker);
  const auto* backoff = slot.current ? nullptr : std::get_if<core::Backoff>(&slot.restart);
  const auto* ended = slot.current ? nullptr : std::get_if<core::NoRestart>(&slot.restart);
  std::string rest = state != nullptr && state->is<core::Exited>() ? uptime(worker) : "";
  if (backoff != nullptr)
    rest +=
        "; next try in " + config::duration_text(std::max(backoff->until - Clock::now(), Duration::zero()));
  if (ended != nullptr && !(ended->succeeded && policy.oneshot)) rest += "; it will not be restarted";

  const core::WorkerId next = slot.current ? slot.current->id : 0;
  const logs::Event made = event(worker, lost.success ? Level::info : Level::error,
                                 lost.success ? EventKind::exit : EventKind::crash, "", &lost.exit.how, rest);
  const auto write = [this, made, next, replaced = next > worker.id] {
    logs::Event whole = made;
    if (const auto pid = pid_of(next)) {
      const std::string sequel =
          replaced ? fmt::format("; replaced by pid {}", *pid) : fmt::format("; pid {} serves on", *pid);
      whole.message += sequel;
      *whole.public_message += sequel;
    }
    log_.write(std::move(whole));
  };
  queue_.push_back({write, next, Clock::now() + kLongestWaitForPid});
  // A job that is never retried has only failed, which `crash` says.
  if (ended == nullptr || ended->succeeded || (policy.oneshot && policy.restart == config::Restart::never))
    return;
  then([this, last = event(worker, Level::error, EventKind::gave_up,
                           "will not be tried again; the last time it ", &lost.exit.how)] {
    log_.write(last);
  });
}

void Announcer::add(const core::action::Finish& finish) {
  const core::Outcome& outcome = finish.outcome;
  const Command::Verb verb = outcome.command.verb;
  const api::Outcome text = runtime::describe(outcome, services_, releases_);
  const auto say = [&](logs::Level level, EventKind kind, std::string line) {
    then([this, level, kind, line = std::move(line)] { log_.write(level, kind, "", line); });
  };
  if (outcome.command.watched) {
    // It has no client. Once it has begun, the service's own events tell how it went.
    if (!outcome.began && !outcome.failures.empty() && !services_.exit_status())
      then([this, name = outcome.command.services[0], text] {
        log_.write(Level::error, EventKind::watch, name, text.message);
      });
  } else if (outcome.began && outcome.failures.empty()) {
    std::string line = text.message;
    for (size_t at = 0; (at = line.find('\n', at)) != std::string::npos;) line.replace(at, 1, "; ");
    logs::Event made{.kind = verb == Command::Verb::reload ? EventKind::reload : EventKind::command,
                     .message = std::move(line)};
    if (outcome.move) made.public_message = api::verb_name(verb) + " has ended";
    then([this, made] { log_.write(made); });
  } else if (verb == Command::Verb::reload && !outcome.command.dry_run && !services_.exit_status()) {
    // The hint of a worker that failed may quote that, so only the client sees it.
    say(Level::error, EventKind::reload_failed,
        outcome.began ? "the reload failed and was undone" : "the reload changed nothing: " + text.message);
  } else if (verb == Command::Verb::upgrade && !services_.exit_status()) {
    say(Level::error, EventKind::upgrade, text.message);
  }
  then([this, id = finish.id, text] {
    clients_.end(id);
    answers_.emplace_back(id, text);
  });
}

void Announcer::flush(bool at_once) {
  for (wake_.cancel(); !queue_.empty(); queue_.pop_front()) {
    const Item& item = queue_.front();
    const WorkerProcess* awaited = processes_.find(item.awaited);
    if (!at_once && awaited != nullptr && !awaited->has_run && !awaited->reaped && Clock::now() < item.until)
      return wake_.at(item.until);
    item.task();
  }
}

void Announcer::answer() {
  for (auto& [id, outcome] : std::exchange(answers_, {})) clients_.answer(id, std::move(outcome));
}

}  // namespace kume::runtime
