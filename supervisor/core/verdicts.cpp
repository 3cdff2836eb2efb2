#include "core/verdicts.h"

#include "core/rollout.h"

namespace kume::core {
namespace {

constexpr Duration kRecheckInterval = std::chrono::milliseconds(500);

// Why the previous release is being tried beside the new one, if that is to compare their answers.
const Exit* suspicion_of(const Service& service) {
  const auto& rollout = service.state().rollout;
  const bool comparing = rollout && rollout->suspicion && rollout->stage == Rollout::Stage::canary &&
                         is_of_release(rollout->suspicion->how);
  return comparing ? &*rollout->suspicion : nullptr;
}

// When the worker of the previous release got ready.
TimePoint comparison_start(const Service& service) {
  return std::get<Ready>(service.slots()[0].replacement->phase).since;
}

bool has_exited(const Service& service, WorkerId id) {
  bool runs = false;
  for (const Slot& slot : service.slots())
    for_each_worker(slot,
                    [&](const Worker& worker) { runs = runs || (worker.id == id && !worker.is<Exited>()); });
  return !runs;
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

Verdicts::Entry* Verdicts::entry_of(const WorkerRef& worker) {
  const auto found = entries_.find(worker.service);
  if (found == entries_.end()) return nullptr;
  const ServiceState& state = services_.at(worker.service).state();
  const int generation = services_.find(worker)->generation;
  // Workers of a release that was refused may still be draining.
  const bool compared = generation >= found->second.generation || generation == state.generation ||
                        generation == state.previous;
  return compared ? &found->second : nullptr;
}

void Verdicts::on_answered(const WorkerRef& worker, const event::Answered& answered) {
  Entry* entry = entry_of(worker);
  if (entry == nullptr) return;
  const Tally tally{answered.answers, std::min(answered.errors, answered.answers)};
  const bool fresh = services_.find(worker)->generation >= entry->generation;
  if (fresh || !answered.earlier) entry->hangs.add_answers(fresh, tally.answers);
  if (answered.earlier) return fresh ? void() : services_.at(worker.service).evidence().add_baseline(tally);
  (fresh ? entry->fresh : entry->old) += tally;
  if (fresh && tally.errors > 0) entry->failing = worker;
  due_.insert(worker.service);
}

void Verdicts::on_unanswered(const WorkerRef& worker, const event::Unanswered& unanswered) {
  Entry* entry = entry_of(worker);
  if (entry == nullptr) return;
  const bool fresh = services_.find(worker)->generation >= entry->generation;
  entry->hangs.add(worker.id, fresh, unanswered);
  if (fresh && unanswered.added > 0) entry->failing = worker;
  due_.insert(worker.service);
}

void Verdicts::judge(TimePoint now) {
  for (const std::string& name : deadlines_.take_due(now)) due_.insert(name);
  std::erase_if(due_, [&](const std::string& name) {
    if (!entries_.contains(name)) return true;
    Service& service = services_.at(name);
    judge(service, entries_.at(name), now);
    refresh(name);
    return suspicion_of(service) == nullptr;
  });
}

void Verdicts::judge(Service& service, Entry& entry, TimePoint now) {
  const Tally fresh = std::exchange(entry.fresh, {});
  const Tally old = std::exchange(entry.old, {});
  if (judged_generation(service) != entry.generation) return;
  service.evidence().add(fresh, old);
  entry.hangs.forget_workers([&](WorkerId id) { return has_exited(service, id); });
  const Exit* suspicion = suspicion_of(service);
  if (suspicion == nullptr) {
    if (fresh.errors > 0) judge_errors(service, entry, now);
    if (judged_generation(service) == entry.generation) judge_hangs(service, entry, now);
    return;
  }
  if (!proven_at(service, 0)) return entry.hangs.start_afresh();
  if (suspicion->is<ending::Unanswered>()) return compare_hangs(service, entry, now);
  if (entry.control.answers > 0) entry.beside_control += fresh;
  entry.suspect += fresh;
  entry.control += old;
  compare(service, entry, now);
}

void Verdicts::judge_errors(Service& service, Entry& entry, TimePoint now) {
  const Evidence& evidence = service.evidence();
  auto regression = evidence.find_regression();
  // Less will do on probation, where this only begins a comparison.
  if (!regression && !service.is_on_trial(entry.generation) && evidence.only_fails())
    regression = {evidence.fresh(), evidence.old()};
  if (!regression) return;
  entry.suspect = entry.control = entry.beside_control = {};
  accuse(service, {*regression, entry.failing.id, now});
}

void Verdicts::judge_hangs(Service& service, Entry& entry, TimePoint now) {
  Hangs& hangs = entry.hangs;
  hangs.update(service.evidence().old().answers, service.is_on_trial(entry.generation),
               service.policy().start_timeout, now);
  if (hangs.fails_at().value_or(TimePoint::max()) <= now) {
    accuse(service, {hangs.failure(), entry.failing.id, now});
    hangs.start_afresh();
  }
  if (suspicion_of(service) != nullptr) hangs.start_afresh();
  deadlines_.set(service.name(), hangs.fails_at());
  set_in_doubt_until(service, hangs.fails_at().value_or(TimePoint{}));
}

void Verdicts::accuse(Service& service, const Exit& exit) {
  services_.edit(service.name());
  service.is_on_trial(judged_generation(service)) ? reject_rollout(service, exit)
                                                  : suspect_release(service, exit);
}

void Verdicts::set_in_doubt_until(Service& service, TimePoint time) {
  if (time != service.in_doubt_until()) services_.edit(service.name()).set_in_doubt_until(time);
}

void Verdicts::compare_hangs(const Service& service, Entry& entry, TimePoint now) {
  const Hangs::Verdict verdict = entry.hangs.compare(now - comparison_start(service));
  if (verdict == Hangs::Verdict::undecided) return deadlines_.set(service.name(), now + kRecheckInterval);
  entry.hangs.start_afresh();
  Service& judged = services_.edit(service.name());
  verdict == Hangs::Verdict::guilty ? confirm_suspicion(judged) : acquit_release(judged);
}

void Verdicts::compare(const Service& service, const Entry& entry, TimePoint now) {
  const std::string& name = service.name();
  if (entry.beside_control.errors >= 4 && is_worse(entry.beside_control, entry.control, kLikely))
    return confirm_suspicion(services_.edit(name));
  const TimePoint began = comparison_start(service);
  const bool suspect_is_silent = entry.suspect.answers == 0 && service.is_serving();
  const TimePoint earliest =
      began + (suspect_is_silent || entry.control.answers == 0 ? kSilentComparison : kShortestComparison);
  if (now < earliest)
    return deadlines_.set(name, now < began + kShortestComparison ? began + kShortestComparison : earliest);

  const double suspected = std::get<ending::TooManyErrors>(suspicion_of(service)->how).fresh.share();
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
    if (services_.find(name) != nullptr) {
      share_clients(services_.at(name), found->second, false);
      services_.at(name).set_in_doubt_until({});
    }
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
  const bool comparing = suspicion_of(service) != nullptr;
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
