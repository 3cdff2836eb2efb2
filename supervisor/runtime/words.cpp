#include "runtime/words.h"

#include <algorithm>
#include <csignal>

#include "common/overloaded.h"
#include "config/text.h"
#include "config/units.h"
#include "deploys/link.h"
#include "runtime/releases.h"

namespace kume::runtime {
namespace {

namespace ending = core::ending;
using api::ExitKind;
using config::duration_text;
using Kind = core::Failure::Kind;
using Verb = Command::Verb;

constexpr double kFailingShare = 0.5;

// `auxiliary` comes before the summary where that follows a worker's name.
api::ExitInfo phrase(ExitKind kind, std::string_view auxiliary, std::string summary,
                     std::string detail = "") {
  const std::string reason = fmt::format("{}{}{}{}", auxiliary, summary, detail.empty() ? "" : ": ", detail);
  return {.kind = kind,
          .reason = reason,
          .public_reason = reason,
          .summary = std::move(summary),
          .detail = std::move(detail)};
}

std::string public_step(StartError::Step step) {
  switch (step) {
    case StartError::Step::enter_directory:
      return ": cannot enter its directory";
    case StartError::Step::find_program:
      return ": cannot find its program";
    case StartError::Step::execute:
      return ": cannot execute its program";
    case StartError::Step::other:
      break;
  }
  return "";
}

std::string listed(const std::vector<std::string>& names) {
  if (names.size() > 12) return fmt::format("{} services", names.size());
  return names.empty() ? "nothing" : config::join(names, ", ");
}

// "web: replace its workers, scale to 4\n" for each service.
std::string list_changes(const core::Outcome& outcome) {
  std::string text;
  for (const core::ServiceChange& change : outcome.changes) {
    std::vector<std::string> parts;
    const auto say = [&](bool applies, std::string what) {
      if (applies) parts.push_back(std::move(what));
    };
    say(change.added, "add");
    say(change.removed, "stop and remove");
    say(change.starts, "start");
    say(change.stops, "stop");
    say(change.replaced, "replace its workers");
    say(change.rescaled, fmt::format("scale to {}", change.workers));
    say(change.retuned, "change its settings");
    text += fmt::format("{}: {}\n", change.name, config::join(parts, ", "));
  }
  return outcome.settings_changed ? text + "the supervisor's own settings: change\n" : text;
}

std::string compared(core::Tally fresh, core::Tally old) {
  return fmt::format("{} of {} answers were 5xx, against {} of {}", fresh.errors, fresh.answers, old.errors,
                     old.answers);
}

// A line for each service that has been rolled out and speaks HTTP. Only `deploy` names those that did well.
std::string list_evidence(const core::Outcome& outcome, const core::Services& services,
                          const Releases& releases) {
  constexpr int kMaxLines = 12;
  std::string text;
  int count = 0;
  for (const core::Attempt& attempt : outcome.attempts) {
    const core::Service* service = services.find(attempt.service);
    if (service == nullptr || service->judged_generation() != attempt.to) continue;
    const core::Tally fresh = service->evidence().fresh();
    const bool did_well = fresh.answers >= core::kEnoughAnswers && fresh.share() < kFailingShare;
    const std::string line = outcome.move || !did_well ? describe_evidence(*service, releases) : "";
    if (!line.empty() && ++count <= kMaxLines) text += fmt::format("\n{}: {}", attempt.service, line);
  }
  return count > kMaxLines ? fmt::format("{}\nand {} more; `events` has them all", text, count - kMaxLines)
                           : text;
}

std::string list_plan(const core::Outcome& outcome, const core::Services& services) {
  const core::Move& move = *outcome.move;
  std::string text =
      fmt::format("{}: point to {}\n", move.link, release_name(move.link, move.dir, move.commit));
  for (const std::string& name : outcome.services) {
    const core::Service* service = services.find(name);
    if (service == nullptr) continue;
    const config::Policy& policy = service->policy();
    text += fmt::format(
        "{}: {}\n", name,
        services.is_on_demand(*service) ? "move, without running it"
        : policy.oneshot                ? "run"
                         : fmt::format("replace {}, then watch for {}", counted(service->wanted(), "worker"),
                                       duration_text(policy.probation)));
  }
  if (outcome.command.keep)
    text += fmt::format("delete old releases, but for the last {}\n", *outcome.command.keep);
  return text + "(a dry run: nothing was done)";
}

std::string summarize_rollback(const core::Outcome& outcome, const core::Services& services) {
  const core::Move& move = *outcome.move;
  std::string text = fmt::format(
      "rolled {} back to {}", outcome.services.empty() ? move.link : listed(outcome.services),
      move.link.empty() ? "the previous release" : release_name(move.link, move.dir, move.commit));
  for (const std::string& name : outcome.services) {
    const core::Service* service = services.find(name);
    if (service != nullptr && service->policy().oneshot && service->has_processes())
      text += fmt::format("\n{}: its run that had begun is left to finish", name);
  }
  return text;
}

std::string summarize(const core::Outcome& outcome, const core::Services& services,
                      const Releases& releases) {
  const Command& command = outcome.command;
  const std::string worker = command.slot ? fmt::format("worker {} of ", *command.slot) : "";
  const core::Move move = outcome.move.value_or(core::Move{});
  switch (command.verb) {
    case Verb::deploy:
      if (command.dry_run) return list_plan(outcome, services);
      return fmt::format("deployed {} to {}{}", release_name(move.link, move.dir, move.commit),
                         listed(outcome.services), list_evidence(outcome, services, releases));
    case Verb::rollback:
      return summarize_rollback(outcome, services);
    case Verb::start:
      return "started " + listed(outcome.services);
    case Verb::stop:
      return "stopped " + worker + listed(outcome.services);
    case Verb::restart:
      return "restarted " + worker + listed(outcome.services) + list_evidence(outcome, services, releases);
    case Verb::scale:
      return fmt::format("scaled {} to {}", listed(outcome.services), command.number);
    case Verb::signal:
      return fmt::format("sent {} to {}", config::signal_name(command.number),
                         counted(outcome.signalled, "worker"));
    case Verb::reload: {
      const std::string changes = list_changes(outcome);
      return changes + (changes.empty()   ? "nothing has changed"
                        : command.dry_run ? "(a dry run: nothing was done)"
                                          : "reloaded" + list_evidence(outcome, services, releases));
    }
    case Verb::upgrade:
    case Verb::shutdown:
      break;  // the lifecycle does not see these succeed
  }
  return "";
}

std::string known_services(const core::Services& services) {
  constexpr size_t kMaxNamed = 20;
  std::vector<std::string> names;
  for (const core::Service* service : services.in_order()) {
    if (names.size() < kMaxNamed) names.push_back(service->name());
  }
  return config::join(names, ", ") + (services.all().size() > kMaxNamed ? " and more" : "");
}

std::string with_exit(const core::Failure& failure, std::string_view what) {
  if (!failure.exit) return fmt::format("{}: {}", failure.service, what);
  const std::string hint = hint_of(*failure.exit);
  return fmt::format("{}: {}: {}{}{}{}", failure.service, what,
                     core::is_of_release(failure.exit->how) ? "" : "its worker ",
                     describe(failure.exit->how).reason, hint.empty() ? "" : "\n", hint);
}

std::string after_failed_release(const core::Failure& failure) {
  if (failure.restored == failure.wanted) return "the previous release is still running";
  if (failure.serving == 0) return "the previous release is not running either";
  return fmt::format("the previous release is running in {} of {} slots, and the rest keep trying",
                     failure.restored, failure.wanted);
}

std::string explain(const core::Failure& failure, const core::Services& services) {
  switch (failure.kind) {
    case Kind::no_such_service:
      return fmt::format("no service matches \"{}\"; the running configuration has {}", failure.service,
                         known_services(services));
    case Kind::no_such_worker:
      return "no such worker is running";
    case Kind::no_such_signal:
      return "there is no such signal";
    case Kind::bad_worker_count:
      return fmt::format("a service can have 0 to {} workers", config::kMaxWorkers);
    case Kind::too_many_commands:
      return fmt::format("{} commands are waiting already", core::kMaxCommands);
    case Kind::shutting_down:
      return "the supervisor is shutting down";
    case Kind::bad_config:
      return failure.detail;
    case Kind::state_dir_changed:
      return fmt::format(
          "state_dir cannot change while the cluster runs (it is {}); shut down, move the data and start "
          "again",
          failure.detail);
    case Kind::needs_prune:
      return fmt::format(
          "the file no longer has {}; if it is complete, and that is meant, use `reload --prune`",
          failure.detail);
    case Kind::leaves_proxy:
      return fmt::format(
          "{0}: it runs behind the proxy, and taking it from there would lose requests; set `pass: proxy` to "
          "keep it there, or `stop {0}`, reload, and `start {0}`",
          failure.service);
    case Kind::cannot_prepare:
      return failure.service.empty() ? failure.detail : failure.service + ": " + failure.detail;
    case Kind::not_upgraded:
      return "not upgraded: " + failure.detail;
    case Kind::cancelled_by_stop:
      return "cancelled by a later `stop`";
    case Kind::cancelled_by_rollback:
      return "cancelled by a `rollback`";
    case Kind::interrupted_by_rollback:
      return "interrupted by a `rollback`";
    case Kind::rollback_under_way:
      return "a rollback is under way already";
    case Kind::all_stopped:
      return "every service behind the symlink is stopped, so nothing would try the release; `start` one "
             "first, or "
             "repoint the symlink yourself";
    case Kind::not_one_worker:
      return "--worker needs exactly one service, and one that is no oneshot";
    case Kind::interrupted_by_stop:
      return "interrupted by a later `stop`";
    case Kind::interrupted_by_shutdown:
      return "interrupted: the supervisor is shutting down";
    case Kind::service_stopped:
      return failure.service + ": interrupted, as the service was stopped";
    case Kind::dependency_failed:
      return fmt::format("{}: not started yet: it waits for {}", failure.service, failure.detail);
    case Kind::job_failed:
      return with_exit(failure, "failed");
    case Kind::start_failed:
      return with_exit(failure, "failed to start");
    case Kind::scale_failed:
      return with_exit(failure, "failed to grow");
    case Kind::release_failed:
      break;
  }
  if (failure.while_undoing) return with_exit(failure, "the previous release could not be restored");
  return fmt::format("{}\n{}: {}", with_exit(failure, "the new release failed"), failure.service,
                     after_failed_release(failure));
}

}  // namespace

api::ExitInfo describe(const core::Ending& how) {
  return std::visit(
      Overloaded{
          [](const ending::Unknown&) {
            return phrase(ExitKind::unknown, "", "ended with an unknown status");
          },
          [](const ending::Code& each) {
            api::ExitInfo info = phrase(ExitKind::code, "", fmt::format("exited with code {}", each.code));
            info.code = each.code;
            return info;
          },
          [](const ending::Signal& each) {
            const std::string name = config::signal_name(each.signal);
            api::ExitInfo info = phrase(ExitKind::signal, "was ",
                                        fmt::format("killed by {} (signal {}{})", name, each.signal,
                                                    each.core_dumped ? ", core dumped" : ""));
            info.signal = name;
            return info;
          },
          [](const StartError& each) {
            api::ExitInfo info = phrase(ExitKind::not_started, "", "could not start", each.message);
            info.public_reason = info.summary + public_step(each.step) +
                                 (each.code != 0 ? ": " + std::generic_category().message(each.code) : "");
            return info;
          },
          [](const ending::Cancelled&) {
            return phrase(ExitKind::not_started, "was ", "stopped before it had started");
          },
          [](const ending::TimedOut& each) {
            return each.job
                       ? phrase(ExitKind::timeout, "", "did not finish within " + duration_text(each.allowed))
                       : phrase(ExitKind::timeout, "was ", "not ready within " + duration_text(each.allowed));
          },
          [](const ending::FailedProbe& each) {
            const std::string times = each.times == 1 ? "once" : fmt::format("{} times in a row", each.times);
            return phrase(ExitKind::unhealthy, "", "failed its health probe " + times, each.reason);
          },
          [](const ending::MissedWatchdog& each) {
            return phrase(ExitKind::unhealthy, "",
                          "did not feed its watchdog for " + duration_text(each.allowed));
          },
          [](const ending::TriggeredWatchdog&) {
            return phrase(ExitKind::unhealthy, "", "triggered its own watchdog");
          },
          [](const ending::TooMuchMemory& each) {
            return phrase(ExitKind::unhealthy, "",
                          fmt::format("uses {} of memory, above its max_memory of {}",
                                      config::size_text(each.used), config::size_text(each.limit)));
          },
          [](const ending::OutOfMemory& each) {
            api::ExitInfo info =
                phrase(ExitKind::signal, "was ",
                       "killed: out of memory at its resources.memory of " + config::size_text(each.limit));
            info.signal = config::signal_name(SIGKILL);
            return info;
          },
          [](const ending::LostListener&) {
            return phrase(ExitKind::unhealthy, "", "holds a listener that has been bound anew");
          },
          [](const ending::PortTaken&) {
            return phrase(ExitKind::unhealthy, "", "has lost its $PORT to another process");
          },
          [](const ending::Unresponsive&) {
            return phrase(ExitKind::unhealthy, "", "does not answer on its admin socket");
          },
          [](const ending::TooManyErrors& each) {
            return phrase(ExitKind::unhealthy, "", compared(each.fresh, each.old));
          },
          [](const ending::Unanswered& each) {
            return phrase(ExitKind::unhealthy, "",
                          fmt::format("{} of {} requests went unanswered for {}, against {} of {}",
                                      each.fresh.errors, each.fresh.answers,
                                      duration_text(std::chrono::floor<std::chrono::seconds>(each.waited)),
                                      each.old.errors, each.old.answers));
          },
          [](const ending::Migrated& each) {
            api::ExitInfo info = phrase(ExitKind::unknown, "", each.words);
            info.public_reason = "failed";
            return info;
          },
      },
      how);
}

std::string hint_of(const core::Exit& exit) {
  if (exit.is<ending::Unanswered>())
    return "if it is only slow to warm up, give it a `ready` probe that does so, or raise start_timeout";
  if (!exit.daemonized) return exit.hint;
  return "it seems to have gone into the background, and what a worker leaves behind is stopped; have it "
         "stay in the foreground";
}

api::Outcome describe(const std::vector<core::Failure>& failures, const core::Services& services) {
  api::Outcome text{.status = ExitStatus::failed};
  std::vector<std::string> lines;
  // The one whose output is shown comes last, just above that.
  std::optional<std::string> shown;
  std::string undoing;
  for (const core::Failure& failure : failures) {
    std::string line = explain(failure, services);
    if (failure.while_undoing) {
      undoing += "\nwhile undoing the change: " + line;
    } else if (!shown && failure.exit && !failure.exit->last_lines.empty()) {
      shown = std::move(line);
      text.last_lines = failure.exit->last_lines;
    } else {
      lines.push_back(std::move(line));
    }
  }
  if (shown) lines.push_back(*shown);
  text.message = config::join(lines, "\n") + undoing;
  return text;
}

api::Outcome describe(const core::Outcome& outcome, const core::Services& services,
                      const Releases& releases) {
  api::Outcome text = outcome.failures.empty()
                          ? api::Outcome{.message = summarize(outcome, services, releases)}
                          : describe(outcome.failures, services);
  text.status = exit_status(outcome);
  text.connections_cut = static_cast<int>(outcome.connections_cut);
  if (outcome.move && !outcome.move->link.empty()) text.release = {outcome.move->dir, outcome.move->commit};
  text.services = outcome.services;
  if (outcome.failures.empty() || outcome.command.verb != Verb::reload) return text;
  const Kind kind = outcome.failures[0].kind;
  if (kind == Kind::needs_prune && outcome.command.dry_run) text.message.insert(0, list_changes(outcome));
  if (outcome.began && kind != Kind::interrupted_by_shutdown) text.message += "\nthe reload was undone";
  return text;
}

std::string reason_of(const core::Failure& failure, const core::Services& services) {
  const std::string text = explain(failure, services);
  return text.substr(0, text.find('\n'));
}

std::string describe_evidence(const core::Service& service, const Releases& releases) {
  const core::Tally fresh = service.evidence().fresh();
  const auto& listen = service.spec().process.listen;
  if (config::is_built_in(service.name()) ||
      (fresh.answers == 0 && std::ranges::none_of(listen, &config::Listen::http)))
    return "";
  if (fresh.answers >= core::kEnoughAnswers)
    return compared(fresh, service.evidence().old()) +
           (fresh.share() < kFailingShare ? "" : "; it is failing, but was no worse than the old release");
  if (fresh.answers == 0 && service.spec().process.pass == config::Pass::activation)
    return "no answers were counted; under `pass: activation`, Kume sees only those that the program reports";
  if (const auto release = releases.find(service.name(), service.state().generation);
      fresh.answers == 0 && release && !release->loads_library &&
      release->process.pass == config::Pass::automatic)
    return "its answers were not judged, as it does not run behind the proxy; see `pass` in the manual";
  return fmt::format("too little traffic to judge by ({}{})",
                     counted(static_cast<int>(fresh.answers), "answer"),
                     fresh.errors > 0 ? fmt::format(", {} of them 5xx", fresh.errors) : "");
}

std::string release_name(const std::string& link, const std::string& dir, const std::string& commit) {
  return deploys::short_name(link, dir) + (commit.empty() ? "" : ", commit " + commit.substr(0, 7));
}

std::string counted(int count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace kume::runtime
