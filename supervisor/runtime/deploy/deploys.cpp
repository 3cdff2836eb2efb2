#include "runtime/deploy/deploys.h"

#include <algorithm>

#include "common/file.h"
#include "config/text.h"
#include "deploys/commit.h"
#include "deploys/moves.h"
#include "runtime/deploy/destination.h"
#include "runtime/deploy/entries.h"
#include "runtime/preparer.h"

namespace kume::runtime {
namespace {

namespace action = core::action;
namespace event = core::event;
using deploys::Entry;
using deploys::Verdict;

constexpr char kPoolKey[] = "history";
constexpr char kPruneKey[] = "prune";

Error no_answer() { return too_slow("the release's directory or the history"); }

// A dry run leaves the link alone, so it looks at the new release by its own path.
void bypass_link_in(config::Process& process, const deploys::Link& link, const std::string& dir) {
  const auto bypass = [&](std::string& text) { text = deploys::bypass_link(std::move(text), link, dir); };
  bypass(process.dir);
  bypass(process.command.line);
  std::ranges::for_each(process.command.words, bypass);
  std::ranges::for_each(process.env_files, bypass);
  for (auto& [name, value] : process.env) bypass(value);
}

}  // namespace

Deploys::Deploys(BlockingPool& pool, SharedHost host, const core::Cluster& cluster, const Releases& releases,
                 Clients& clients, EventLog& log, EventQueue& events)
    : pool_(pool),
      host_(std::move(host)),
      cluster_(cluster),
      releases_(releases),
      clients_(clients),
      log_(log),
      events_(events) {}

void Deploys::submit(core::CommandId id, const Command& command) {
  auto services = list_deployed(cluster_.services(), releases_, command);
  if (!services) return clients_.answer(id, {ExitStatus::bad_input, services.error().message});
  const auto find = [command, host = host_, all = *std::move(services)] {
    return find_destination(command, all, *host);
  };
  pool_.run_within(kPoolKey, kLookupTimeLimit, find,
                   [this, id, command](std::optional<Result<core::Move>> move) {
                     if (move && *move) return events_.push(event::Commanded{id, command, **std::move(move)});
                     const bool mistyped = move && command.verb == Command::Verb::deploy;
                     clients_.answer(id, {mistyped ? ExitStatus::bad_input : ExitStatus::failed,
                                          (move ? move->error() : no_answer()).message});
                   });
}

void Deploys::start(action::Prepare action, std::function<void(action::Prepare)> prepare) {
  if (cluster_.commands().find(action.id) == nullptr) return;  // it has been cancelled
  Entry started = entry_of_move(*action.moving, cluster_.services());
  started.outcome = Verdict::started;
  const bool needs_origin = !action.dry_run && started.command != "rollback";
  const auto work = [action, started, needs_origin, host = host_,
                     all = needs_origin ? *list_deployed(cluster_.services(), releases_, {})
                                        : std::vector<Deployed>()]() -> Result<action::Prepare> {
    action::Prepare ready = action;
    if (action.dry_run) {
      for (core::Generation& each : ready.generations)
        bypass_link_in(each.spec.process, link_of(each.spec.name, each.spec.process, *host), started.dir);
      return ready;
    }
    Entry entry = started;
    // What a rollback leaves is the link's release, even if no service has taken that yet.
    entry.from = needs_origin ? find_origin(entry.link, entry.dir, all, *host) : real_path(entry.link);
    entry.identity = deploys::identity_of(entry.dir);
    if (entry.identity.empty()) return errno_error("cannot enter the directory {}", entry.dir);
    KUME_TRY(deploys::start_move(host->state_dir, entry));
    return ready;
  };
  pool_.run_within(kPoolKey, kLookupTimeLimit, work,
                   [this, action = std::move(action), prepare = std::move(prepare)](auto ready) {
                     if (ready && *ready) return prepare(**std::move(ready));
                     const event::Prepared::Refusal refusal{"",
                                                            StartError(ready ? ready->error() : no_answer())};
                     events_.push(event::Prepared{action.id, action.generations, refusal});
                   });
}

void Deploys::record(const std::vector<core::Action>& actions) {
  std::set<std::string> in_deploys;
  for (const core::Action& each : actions) {
    if (const auto* conclusion = std::get_if<action::Conclude>(&each)) {
      conclude(*conclusion);
      if (conclusion->outcome.move)
        in_deploys.insert(conclusion->outcome.services.begin(), conclusion->outcome.services.end());
    }
    const auto* finish = std::get_if<action::Finish>(&each);
    if (finish != nullptr && finish->outcome.command.keep && finish->outcome.began &&
        finish->outcome.failures.empty())
      prune(finish->id, finish->outcome);
  }
  for (const core::Action& each : actions) {
    const auto* report = std::get_if<core::Report>(&each);
    const auto* failed =
        report != nullptr ? std::get_if<core::report::RolloutFailed>(&report->what) : nullptr;
    if (failed != nullptr && failed->previous != 0 && !in_deploys.contains(report->worker.service))
      append(core::kBoot, entries_of(report->worker.service, *failed, cluster_.services(), releases_));
  }
}

void Deploys::conclude(const action::Conclude& conclusion) {
  const core::Outcome& outcome = conclusion.outcome;
  if (!outcome.move || outcome.move->link.empty())
    return append(conclusion.id, entries_of(outcome, cluster_.services(), releases_));
  write(conclusion.id, outcome.command.verb == Command::Verb::deploy,
        [host = host_, ended = entry_of_move(outcome, cluster_.services())] {
          return deploys::end_move(host->state_dir, ended);
        });
}

void Deploys::append(core::CommandId id, deploys::History entries) {
  if (entries.empty()) return;
  write(id, false, [host = host_, entries = std::move(entries)]() mutable -> Result<std::string> {
    for (Entry& entry : entries) {
      if (!entry.dir.empty()) continue;
      entry.dir = real_path(entry.link);
      entry.commit = deploys::find_commit(entry.dir);
    }
    KUME_TRY(deploys::append_history(host->state_dir, entries));
    return std::string();
  });
}

void Deploys::write(core::CommandId id, bool essential, std::function<Result<std::string>()> work) {
  ++pending_;
  clients_.hold(id);
  pool_.run_within(
      kPoolKey, kLookupTimeLimit, [work = std::move(work)] { return work(); },
      [this, id, essential](std::optional<Result<std::string>> answer) {
        --pending_;
        const Result<std::string> said = answer ? *std::move(answer) : no_answer();
        if (said) return clients_.release(id, *said);
        const std::string problem =
            fmt::format("the outcome was not recorded{}: {}",
                        essential ? ", so after a reboot another release may run" : "", said.error().message);
        log_.write(logs::Level::error, logs::EventKind::state_dir, "", problem);
        clients_.release(id, problem, essential);
      });
}

// Reading and deleting releases may take long, and a rollback must not wait for that. So only the renaming
// between the two shares the history's queue.
void Deploys::prune(core::CommandId id, const core::Outcome& outcome) {
  const auto find = [given =
                         deploys::Pruning{outcome.move->link, *outcome.command.keep, releases_.directories()},
                     host = host_, logs = cluster_.settings().logs.dir,
                     all = *list_deployed(cluster_.services(), releases_, {})] {
    deploys::Pruning pruning = given;
    for (const std::string& path : {host->state_dir, host->runtime_dir.config, logs})
      pruning.needed.push_back(real_path(path));
    for (const Deployed& each : all)
      pruning.needed.push_back(real_path(dir_of(each.name, *each.process, *host)));
    return deploys::find_unneeded(host->state_dir, std::move(pruning));
  };
  clients_.hold(id);
  // The empty job waits until the deploy is in the history.
  pool_.post(
      kPoolKey, [] {},
      [this, id, find, move = *outcome.move] {
        prunings_[id] = pool_.run(kPruneKey, find, std::bind_front(&Deploys::set_aside, this, id, move));
      });
}

void Deploys::set_aside(core::CommandId id, const core::Move& move,
                        const Result<std::vector<std::string>>& unneeded) {
  const auto work = [move, unneeded] {
    return unneeded ? deploys::set_aside(move.link, move.dir, *unneeded) : unneeded.error();
  };
  prunings_[id] = pool_.run(kPoolKey, work, std::bind_front(&Deploys::delete_releases, this, id, move.link));
}

void Deploys::delete_releases(core::CommandId id, const std::string& link,
                              const Result<deploys::SetAside>& aside) {
  const auto work = [link, aside]() -> std::string {
    const Result<> deleted = aside ? deploys::delete_trash(aside->trash) : aside.error();
    if (!deleted) return "old releases are left: " + deleted.error().message;
    std::vector<std::string> names;
    for (const std::string& dir : aside->releases) names.push_back(deploys::short_name(link, dir));
    return names.empty() ? "" : "deleted " + config::join(names, ", ");
  };
  prunings_[id] = pool_.run(kPruneKey, work, [this, id](const std::string& said) {
    prunings_.erase(id);
    clients_.release(id, said);
  });
}

// A move with no command left either never got to its first step, or ended just before the supervisor did.
void Deploys::recover() {
  write(core::kBoot, false,
        [host = host_, moving = cluster_.commands().move_ids(),
         all = *list_deployed(cluster_.services(), releases_, {})]() -> Result<std::string> {
          KUME_TRY(deploys::end_unfinished_moves(host->state_dir, [&](const Entry& entry) {
            if (moving.contains(entry.id)) return Verdict::started;
            return find_origin(entry.link, entry.dir, all, *host) == entry.dir ? Verdict::passed
                                                                               : Verdict::interrupted;
          }));
          return std::string();
        });
}

}  // namespace kume::runtime
