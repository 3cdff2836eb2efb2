#include "core/queued_command.h"

#include <algorithm>

#include "core/rollout.h"

namespace kume::core {
namespace {

using Stage = QueuedCommand::Stage;
using Verb = Command::Verb;

bool only_awaits_jobs(const QueuedCommand& entry, const Services& services) {
  return (entry.verb() == Verb::start || entry.verb() == Verb::restart) && entry.stage == Stage::running &&
         entry.plan.is_at_last_change() && std::ranges::all_of(*entry.touches, [&](const std::string& name) {
           const Service* service = services.find(name);
           return service == nullptr || service->policy().oneshot;
         });
}

// Whether the plan has yet to put one of the entry's services back as ended, or to run a job that one of them
// is or follows, such as a migration.
bool has_jobs_ahead_for(const QueuedCommand& entry, const Plan& plan, const Services& services) {
  const auto goes_first = [&](const std::string& job) {
    return std::ranges::any_of(services.all(), [&](const auto& named) {
      const config::Policy& policy = named.second.policy();
      return entry.is_on(named.first) &&
             (job == named.first ||
              std::ranges::count(policy.depends_on, job) + std::ranges::count(policy.after, job) > 0);
    });
  };
  return plan.has_ahead<task::SetEnded>([&](const task::SetEnded& each) {
    return entry.is_on(each.service);
  }) || plan.has_ahead<task::Run>([&](const task::Run& run) {
    return std::ranges::any_of(run.services, goes_first);
  });
}

// Whether `entry` may go ahead of `other`, which is stalled.
bool can_overtake(const QueuedCommand& entry, const QueuedCommand& other, const Services& services) {
  const auto both_are = [&](Verb verb) { return entry.verb() == verb && other.verb() == verb; };
  if (entry.verb() == Verb::upgrade) return false;  // it would cut the other's client off
  if (other.stage != Stage::running) return !(entry.outcome.move && other.outcome.move);
  if (other.plan.is_settled()) return true;
  if (both_are(Verb::reload) || (both_are(Verb::deploy) && !other.plan.progress.undoing)) return false;
  // A reload shares no service with another command. To know its services, it must read the file first.
  if (entry.verb() == Verb::reload && !entry.compared) return true;
  if (entry.verb() == Verb::reload || other.verb() == Verb::reload) return !entry.meets(other);
  return !has_jobs_ahead_for(entry, other.plan, services);
}

}  // namespace

bool QueuedCommand::changes(const std::string& service) const {
  if (!compared) return is_on(service);
  return std::ranges::count(outcome.changes, service, &ServiceChange::name) > 0;
}

bool QueuedCommand::meets(const QueuedCommand& other) const {
  if (!touches) return !other.touches || other.meets(*this);
  return std::ranges::any_of(*touches, [&](const std::string& name) { return other.changes(name); });
}

bool must_wait(QueuedCommand& entry, const std::list<QueuedCommand>& queue, const Services& services,
               const std::set<std::string>& busy) {
  const Command& command = entry.outcome.command;
  if (entry.is_urgent() || command.dry_run) return false;
  bool waits = false;
  entry.stalled = true;
  const auto wait_for = [&](bool stalled) {
    waits = true;
    entry.stalled = entry.stalled && stalled;
  };
  bool earlier = true;
  for (const QueuedCommand& other : queue) {
    earlier = earlier && &other != &entry;
    if (&other == &entry || other.stage == Stage::finished || (!earlier && other.stage <= Stage::waiting))
      continue;
    if (entry.touches && other.touches && !other.meets(entry)) continue;
    // A job may run for hours, and only its client has any use for the end.
    if (!entry.touches && only_awaits_jobs(other, services)) continue;
    const bool stalled = other.stage == Stage::running ? is_stalled(other.plan, services)
                                                       : other.stage <= Stage::waiting && other.stalled;
    if (!stalled || !can_overtake(entry, other, services)) wait_for(stalled);
  }
  for (const auto& [name, service] : services.all()) {
    if (!entry.is_on(name)) continue;
    if (busy.contains(name) && command.verb != Verb::upgrade) wait_for(false);
    const bool takes_over = command.watched && service.is_in_watched_rollout();
    const bool in_the_way =
        (is_rolling(service) && !takes_over) || (service.is_down() && service.has_processes());
    if (!in_the_way) continue;
    const bool stalled = is_held_by_drain(service);
    // One that has other services to get on with waits for this one only when it comes to it.
    const bool has_others =
        command.verb == Verb::deploy || (command.verb == Verb::restart && entry.touches->size() > 1);
    if (stalled && has_others && service.is_up()) continue;
    if (!stalled || command.verb != Verb::reload || (entry.compared && entry.changes(name)))
      wait_for(stalled);
  }
  return waits;
}

}  // namespace kume::core
