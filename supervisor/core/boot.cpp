#include "core/boot.h"

#include <ranges>

#include "core/service_commands.h"

namespace kume::core {
namespace {

bool has_never_started(const Service& service) {
  return service.state().generation == 0 && !service.is_down();
}

// The services that `is_root` picks, with all that they depend on.
template <class IsRoot>
std::set<std::string> with_dependencies(const config::Config& config, const IsRoot& is_root) {
  std::set<std::string> names;
  for (const config::Service& spec : std::views::reverse(config.services)) {
    if (is_root(spec)) names.insert(spec.name);
    if (names.contains(spec.name)) names.insert(spec.policy.depends_on.begin(), spec.policy.depends_on.end());
  }
  return names;
}

std::set<std::string> starting_services(const config::Config& config) {
  return with_dependencies(config, [](const config::Service& spec) { return spec.policy.autostart; });
}

}  // namespace

std::set<std::string> essential_services(const config::Config& config) {
  const std::set<std::string> starting = starting_services(config);
  return with_dependencies(config, [&](const config::Service& spec) {
    return spec.policy.essential && starting.contains(spec.name);
  });
}

void Boot::begin(const event::Booted& booted, TimePoint now) {
  const std::set<std::string> starting = starting_services(booted.config);
  int rank = 0;
  for (const config::Service& spec : booted.config.services) {
    const int generation = booted.prepared.contains(spec.name) ? 1 : 0;
    services_.add(spec, {.rank = rank++, .last_generation = generation});
    if (starting.contains(spec.name)) start(services_.edit(spec.name), generation);
  }
  look_at(now);
}

void Boot::expire(const Commands& commands, TimePoint now) {
  if (deadline_.value_or(TimePoint::max()) > now) return;
  deadline_.reset();
  for (const Service* found : services_.in_order()) {
    if (!has_never_started(*found)) continue;
    const std::string& name = found->name();
    const bool retry = found->state().mode == Mode::ended;
    look_at(now + kBootRetry);
    if (retry && (commands.touches(name) || services_.with_stopped_dependencies({name}).size() > 1)) continue;
    // Whether the proxy has its addresses shows only once that is prepared.
    if (found->spec().process.pass == config::Pass::proxy && preparing_.contains(config::kProxyService))
      continue;
    if (!preparing_.insert(name).second) continue;
    Service& service = services_.edit(name);
    outbox_.actions.emplace_back(action::Prepare{kBoot, {{service.spec(), reserve_generation(service)}}});
    for (int i = 0; retry && i < service.slot_count(); ++i)
      service.edit_slot(i).restart = Backoff{now + kBootRetry};
  }
}

void Boot::on_prepared(const event::Prepared& prepared, TimePoint now) {
  const config::Service& spec = prepared.generations.at(0).spec;
  const int generation = prepared.generations[0].number;
  preparing_.erase(spec.name);
  if (spec.name == config::kProxyService && !prepared.refusal) look_at(now);
  services_.touch(spec.name);
  apply_prepared(services_, prepared);
  if (services_.find(spec.name) == nullptr || !has_never_started(services_.at(spec.name))) return;
  Service& service = services_.edit(spec.name);
  prepared.refusal ? mark_failed(service, prepared.refusal->error, now) : start(service, generation);
}

// Leaves it as if each of its workers had failed. Only a new cause is reported.
void Boot::mark_failed(Service& service, const StartError& error, TimePoint now) {
  const Exit* last = service.failure();
  const auto* before = last != nullptr ? std::get_if<StartError>(&last->how) : nullptr;
  if (before != nullptr ? *before != error : service.state().mode != Mode::ended)
    service.report(report::CannotStart{error});
  const Slot failed{.restart = Backoff{now + kBootRetry},
                    .failures = 1,
                    .first_try = FirstTry::failed,
                    .last_exit = Exit{.how = error, .at = now}};
  set_ended(service, 0, std::vector(service.slots().size(), failed));
  look_at(now + kBootRetry);
}

}  // namespace kume::core
