#include "runtime/deploy/entries.h"

#include <algorithm>

#include "runtime/words.h"

namespace kume::runtime {
namespace {

using deploys::Entry;
using deploys::Verdict;
using Kind = core::Failure::Kind;

Verdict verdict_of(const core::Failure& failure) {
  constexpr Kind kRefusals[] = {Kind::cannot_prepare, Kind::bad_config, Kind::job_failed, Kind::start_failed,
                                Kind::release_failed};
  if (std::ranges::count(kRefusals, failure.kind) > 0)
    return failure.service.empty() ? Verdict::failed : Verdict::refused;
  if (failure.kind == Kind::interrupted_by_rollback) return Verdict::rolled_back;
  return failure.kind == Kind::dependency_failed ? Verdict::failed : Verdict::interrupted;
}

Entry entry_by(const Command& command) {
  return {.time = WallClock::now(), .user = command.user, .command = api::verb_name(command.verb)};
}

void set_releases(Entry& entry, const Release* from, const Release* to) {
  const Release& either = to != nullptr ? *to : *from;
  entry.link = either.link.path;
  if (from != nullptr && from->link.path == entry.link) entry.from = from->root();
  if (to == nullptr && !entry.link.empty()) return;
  entry.dir = either.root();
  entry.commit = either.commit;
}

// A job or a service that was not running may fail for reasons of its own, on a release that serves well.
bool serves_already(const Entry& entry, const core::Services& services, const Releases& releases) {
  return std::ranges::any_of(services.all(), [&](const auto& named) {
    const core::Service& service = named.second;
    const auto release = releases.find(service.name(), service.state().generation);
    return !service.policy().oneshot && service.is_serving() && release && release->root() == entry.dir;
  });
}

}  // namespace

Entry entry_of_move(const core::Outcome& outcome, const core::Services& services) {
  Entry entry = entry_by(outcome.command);
  entry.services = outcome.services;
  entry.link = outcome.move->link;
  entry.dir = outcome.move->dir;
  entry.commit = outcome.move->commit;
  entry.id = outcome.move->id;
  entry.outcome = outcome.failures.empty() ? Verdict::passed : verdict_of(outcome.failures[0]);
  if (!outcome.failures.empty()) entry.reason = reason_of(outcome.failures[0], services);
  // The release that a rollback was to get rid of must not boot because a shutdown came between.
  if (outcome.command.verb == Command::Verb::rollback && entry.outcome == Verdict::interrupted)
    entry.outcome = Verdict::passed;
  return entry;
}

deploys::History entries_of(const core::Outcome& outcome, const core::Services& services,
                            const Releases& releases) {
  const Command::Verb verb = outcome.command.verb;
  std::map<std::tuple<bool, Verdict, std::string, std::string, std::string>, Entry>
      grouped;  // failures come last
  for (const auto& [name, from, to] : outcome.attempts) {
    const core::Service* service = services.find(name);
    const auto failure = std::ranges::find(outcome.failures, name, &core::Failure::service);
    const bool failed = failure != outcome.failures.end();
    const bool taken = service != nullptr && service->state().generation == to &&
                       (outcome.failures.empty() || verb != Command::Verb::reload);
    const auto before = releases.find(name, from);
    const auto after = outcome.began ? releases.find(name, to) : nullptr;
    if (config::is_built_in(name) || !(failed || taken) || !(before || after)) continue;

    Entry entry = entry_by(outcome.command);
    set_releases(entry, before.get(), after.get());
    entry.outcome = failed ? verdict_of(*failure) : Verdict::passed;
    if (failed) entry.reason = reason_of(*failure, services);
    if (entry.outcome == Verdict::refused && failure->kind != Kind::release_failed &&
        serves_already(entry, services, releases))
      entry.outcome = Verdict::failed;
    if (verb == Command::Verb::start && !entry.is_move()) continue;
    const auto key = std::tuple(failed, entry.outcome, entry.dir, entry.from, entry.reason);
    grouped.try_emplace(key, std::move(entry)).first->second.services.push_back(name);
  }
  deploys::History entries;
  for (auto& [key, entry] : grouped) entries.push_back(std::move(entry));
  return entries;
}

deploys::History entries_of(const std::string& service, const core::report::RolloutFailed& failed,
                            const core::Services& services, const Releases& releases) {
  const auto bad = releases.find(service, failed.generation);
  if (!bad) return {};
  Entry entry{.time = WallClock::now(), .user = "kume", .command = "probation", .services = {service}};
  set_releases(entry, releases.find(service, failed.previous).get(), bad.get());
  entry.outcome = Verdict::rolled_back;
  entry.reason = reason_of({Kind::release_failed, service, "", core::Exit{failed.why}}, services);
  return {entry};
}

}  // namespace kume::runtime
