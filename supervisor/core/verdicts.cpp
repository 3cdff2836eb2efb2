#include "core/verdicts.h"

#include "core/rollout.h"

namespace kume::core {
namespace {

// The 5xx for which the previous release is being tried beside the new one.
const ending::TooManyErrors* suspected_errors(const Service& service) {
  const auto& rollout = service.state().rollout;
  return rollout && rollout->suspicion && rollout->stage == Rollout::Stage::canary
             ? std::get_if<ending::TooManyErrors>(&rollout->suspicion->how)
             : nullptr;
}

// The first generation of the release that is being judged, or 0.
int judged_generation(const Service& service) {
  const ServiceState& state = service.state();
  if (service.spec().process.listen.empty() || config::is_built_in(service.name())) return 0;
  if (state.rollout && state.rollout->kind == Rollout::Kind::judged &&
      service.is_on_trial(state.rollout->target))
    return state.rollout->target;
  return state.probation ? state.probation->generation : 0;
}

}  // namespace

void Verdicts::on_answered(const WorkerRef& worker, const event::Answered& answered) {
  const auto found = entries_.find(worker.service);
  if (found == entries_.end()) return;
  Entry& entry = found->second;
  Service& service = services_.at(worker.service);
  const int generation = services_.find(worker)->generation;
  const Tally tally{answered.answers, std::min(answered.errors, answered.answers)};
  const bool fresh = generation >= entry.generation;
  // Workers of a release that was refused may still be draining.
  if (!fresh && generation != service.state().generation && generation != service.state().previous) return;
  if (answered.earlier) return fresh ? void() : service.evidence().add_baseline(tally);
  (fresh ? entry.fresh : entry.old) += tally;
  if (fresh && tally.errors > 0) entry.failing = worker;
  due_.insert(worker.service);
}

void Verdicts::judge(TimePoint now) {
  std::erase_if(due_, [&](const std::string& name) {
    if (!entries_.contains(name)) return true;
    Service& service = services_.at(name);
    judge(service, entries_.at(name), now);
    refresh(name);
    return suspected_errors(service) == nullptr;
  });
}

void Verdicts::judge(Service& service, Entry& entry, TimePoint now) {
  const Tally fresh = std::exchange(entry.fresh, {});
  const Tally old = std::exchange(entry.old, {});
  if (judged_generation(service) != entry.generation) return;
  service.evidence().add(fresh, old);
  if (suspected_errors(service) != nullptr) {
    const auto& control = service.slots()[0].replacement;
    if (entry.control.answers > 0) entry.suspect += fresh;
    if (control && control->is<Ready>()) entry.control += old;
    return compare(service, entry, now);
  }
  const auto regression = fresh.errors > 0 ? service.evidence().find_regression() : std::nullopt;
  if (!regression) return;
  entry.suspect = entry.control = {};
  const Exit exit{*regression, entry.failing.id, now};
  services_.edit(service.name());
  service.is_on_trial(entry.generation) ? reject_rollout(service, exit) : suspect_release(service, exit);
}

// With too few requests to tell, the comparison runs out, and the previous release is taken.
void Verdicts::compare(const Service& service, const Entry& entry, TimePoint now) {
  const Tally suspected = suspected_errors(service)->fresh;
  if (entry.suspect.errors >= 4 && is_worse(entry.suspect, entry.control, kLikely))
    return confirm_suspicion(services_.edit(service.name()));
  if (proven_at(service, 0).value_or(TimePoint::max()) > now) return;
  const bool fails_too =
      entry.control.share() >= suspected.share() / 2 ||
      (entry.suspect.answers >= kEnoughAnswers && entry.control.share() >= entry.suspect.share() / 2);
  if (!fails_too && !is_worse(suspected, entry.suspect, kLikely)) return;
  services_.at(service.name()).evidence().forget_errors();
  acquit_release(services_.edit(service.name()));
}

void Verdicts::refresh(const std::string& name) {
  const int generation = services_.find(name) != nullptr ? judged_generation(services_.at(name)) : 0;
  auto found = entries_.find(name);
  if (found != entries_.end() && found->second.generation != generation) {
    if (services_.find(name) != nullptr) share_clients(services_.at(name), found->second, false);
    outbox_.actions.emplace_back(action::CountAnswers{name, false});
    entries_.erase(std::exchange(found, entries_.end()));
  }
  if (generation == 0) return;
  Service& service = services_.at(name);
  const bool on_trial = service.is_on_trial(generation);
  if (found == entries_.end()) {
    found = entries_.emplace(name, Entry{generation}).first;
    service.begin_judging(generation);
    if (!on_trial) service.evidence().add_baseline(service.state().probation->baseline);
    outbox_.actions.emplace_back(action::CountAnswers{name, true});
  }
  const bool comparing = suspected_errors(service) != nullptr;
  if (comparing) due_.insert(name);
  share_clients(service, found->second, comparing || (on_trial && service.evidence().needs_more()));
}

// A client that keeps its connection would otherwise try only one of the two releases.
void Verdicts::share_clients(Service& service, Entry& entry, bool wanted) {
  std::map<WorkerId, int> serving;
  std::set<int> generations;
  for (int slot = 0; wanted && slot < service.slot_count(); ++slot) {
    for_each_worker(service.slots()[slot], [&](const Worker& worker) {
      if (!worker.is<Ready>()) return;
      serving[worker.id] = slot;
      generations.insert(worker.generation);
    });
  }
  if (generations.size() < 2) serving.clear();
  for (const auto& [id, slot] : serving) {
    if (entry.sharing.erase(id) == 0) service.emit(slot, id, action::ShareClients{true});
  }
  for (const auto& [id, slot] : std::exchange(entry.sharing, std::move(serving))) {
    const Worker* worker = service.find(slot, id);
    if (worker != nullptr && worker->is<Ready>()) service.emit(slot, id, action::ShareClients{false});
  }
}

}  // namespace kume::core
