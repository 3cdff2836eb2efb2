#include "core/verdicts.h"

#include "core/rollout.h"

namespace kume::core {
namespace {

using namespace std::chrono_literals;

// A comparison ends early only if it is clear. Otherwise it lasts this long, or longer if nobody is asking.
constexpr Duration kShortestComparison = 3s;
constexpr Duration kSilentComparison = 10s;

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
  deadlines_.take_due(now);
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
    if (!proven_at(service, 0)) return;
    if (entry.control.answers > 0) entry.beside_control += fresh;
    entry.suspect += fresh;
    entry.control += old;
    return compare(service, entry, now);
  }
  if (fresh.errors == 0) return;
  const Evidence& evidence = service.evidence();
  auto regression = evidence.find_regression();
  // Less will do on probation, where this only begins a comparison.
  if (!regression && !service.is_on_trial(entry.generation) && evidence.only_fails())
    regression = {evidence.fresh(), evidence.old()};
  if (!regression) return;
  entry.suspect = entry.control = entry.beside_control = {};
  const Exit exit{*regression, entry.failing.id, now};
  services_.edit(service.name());
  service.is_on_trial(entry.generation) ? reject_rollout(service, exit) : suspect_release(service, exit);
}

void Verdicts::compare(const Service& service, const Entry& entry, TimePoint now) {
  const std::string& name = service.name();
  if (entry.beside_control.errors >= 4 && is_worse(entry.beside_control, entry.control, kLikely))
    return confirm_suspicion(services_.edit(name));
  const TimePoint began = std::get<Ready>(service.slots()[0].replacement->phase).since;
  const bool suspect_is_silent = entry.suspect.answers == 0 && service.is_serving();
  const TimePoint earliest =
      began + (suspect_is_silent || entry.control.answers == 0 ? kSilentComparison : kShortestComparison);
  if (now < earliest)
    return deadlines_.set(name, now < began + kShortestComparison ? began + kShortestComparison : earliest);

  const double suspected = suspected_errors(service)->fresh.share();
  const double present = entry.suspect.answers > 0 ? entry.suspect.share() : suspected;
  const bool recovered = present < suspected / 2;
  const bool fails_too = entry.control.answers > 0 && entry.control.share() >= present / 2;
  // With nobody asking, a burst of errors does not outweigh a record of good answers.
  const bool mostly_well = suspect_is_silent && service.evidence().fresh().share() < 0.5;
  if (recovered || fails_too || mostly_well) {
    services_.at(name).evidence().forget_errors();
    return acquit_release(services_.edit(name));
  }
  if (entry.control.answers > 0 || entry.suspect.answers == 0) confirm_suspicion(services_.edit(name));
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
  const auto* ready = comparing && proven_at(service, 0)
                          ? std::get_if<Ready>(&service.slots()[0].replacement->phase)
                          : nullptr;
  if (ready != nullptr && std::exchange(found->second.control_since, ready->since) != ready->since)
    deadlines_.set(name, ready->since + kShortestComparison);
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
