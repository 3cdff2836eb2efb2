#include <ranges>

#include "core/reload.h"
#include "daemon/planner.h"

namespace kume::daemon {
namespace {

// The essential services that start by themselves, and all that they depend on.
std::set<std::string> needed_by_essential(const std::vector<core::Difference>& in_start_order) {
  std::set<std::string> needed;
  for (const core::Difference& difference : std::views::reverse(in_start_order)) {
    const config::Service& spec = difference.spec;
    if (difference.starts && spec.policy.essential) needed.insert(spec.name);
    if (needed.contains(spec.name))
      needed.insert(spec.policy.depends_on.begin(), spec.policy.depends_on.end());
  }
  return needed;
}

// Leaves a service that never ran as if each of its workers had failed. Only a new cause is an event.
void mark_failed(Context& context, const std::string& name, std::string cause) {
  if (cause.starts_with(name + ": ")) cause.erase(0, name.size() + 2);
  const core::Exit exit{
      .kind = core::Exit::Kind::not_started, .reason = "could not start: " + cause, .at = Clock::now()};
  core::Service& service = context.cluster.edit(name);
  const core::Exit* last = service.failure();
  if (last != nullptr ? last->reason != exit.reason : service.is_down())
    context.journal.write(logs::Level::error, logs::EventKind::crash, name, exit.reason);
  const core::Slot slot{.vacancy = core::Backoff{exit.at + kBootRetry},
                        .failures = 1,
                        .first_try = core::FirstTry::failed,
                        .last_exit = exit};
  service.end_again(0, std::vector(service.slots().size(), slot));
}

void begin_all(const std::vector<core::Step>& steps, core::Cluster& cluster) {
  for (const core::Step& step : steps) {
    if (step.begin) step.begin(cluster);
  }
}

}  // namespace

// A start is a reload from nothing, except that a failure undoes nothing.
Result<> Planner::boot(const config::Config& config) {
  const auto all = all_listeners(config);
  auto differences = core::compare(context_.cluster, config.services, {});
  const std::set<std::string> needed = needed_by_essential(differences);
  Order order;
  std::map<std::string, std::string> causes;
  for (core::Difference& difference : differences) {
    if (!difference.starts) continue;
    const Result<int> generation = prepare(order, difference.spec, all);
    if (generation) {
      difference.generation = *generation;
    } else if (needed.contains(difference.spec.name) ||
               os::runs_one_command(context_.surroundings.runtime_dir)) {
      return generation.error();
    } else {
      difference.starts = false;
      causes[difference.spec.name] = generation.error().message;
    }
  }
  KUME_TRY(configure_(config));
  begin_all(core::reload_steps(context_.cluster, differences), context_.cluster);
  for (const auto& [name, cause] : causes) mark_failed(context_, name, cause);
  return {};
}

void Planner::retry_boot(const std::string& name) {
  if (with_stopped_dependencies({name}).size() > 1) return;  // somebody has stopped those
  Order order;
  std::set<std::string> started;
  const Result<> planned = add_start(order, {name}, started);
  planned ? begin_all(order.steps, context_.cluster) : mark_failed(context_, name, planned.error().message);
}

// Its env files count as part of the configuration.
bool Planner::is_outdated(const config::Service& spec) const {
  const auto running = releases_.find(spec.name, context_.cluster.find(spec.name)->header().generation);
  if (!running || running->spec.process != spec.process) return true;
  const auto files = config::read_env_files(spec.process, context_.surroundings.host.environment);
  return !files || *files != running->files;
}

Result<Order> Planner::apply(config::Config next, bool dry_run, bool prune) {
  const config::Config before = context_.root.config;
  if (next.state_dir != before.state_dir) {
    return Error{fmt::format("state_dir cannot change while the cluster runs (it is {}); shut down, move the "
                             "data and start again",
                             before.state_dir),
                 kBadInput};
  }
  const auto all = all_listeners(next);
  auto differences = core::compare(context_.cluster, std::exchange(next.services, {}),
                                   [this](const auto& spec) { return is_outdated(spec); });

  Order order;
  std::string unpruned;
  for (const core::Difference& difference : differences) {
    if (difference.is_change()) order.summary += core::describe(difference) + "\n";
    if (difference.removed && !prune) unpruned += (unpruned.empty() ? "" : ", ") + difference.spec.name;
  }
  if (next != before) order.summary += "the supervisor's own settings: change\n";
  if (!unpruned.empty()) {
    return Error{
        fmt::format("{}the file no longer has {}; if it is complete, and that is meant, use `reload --prune`",
                    dry_run ? order.summary : "", unpruned),
        kFailed};
  }
  order.summary += order.summary.empty() ? "nothing has changed"
                   : dry_run             ? "(a dry run: nothing was done)"
                                         : "reloaded";

  for (core::Difference& difference : differences) {
    if (!difference.needs_release()) continue;
    if (dry_run) {
      if (const auto checked = check_service(difference.spec, context_.surroundings, next.state_dir);
          !checked)
        return Error{checked.error().message, kFailed};
      continue;
    }
    difference.generation = KUME_TRY(prepare(order, difference.spec, all));
    if (const core::Service* old = context_.cluster.find(difference.spec.name)) {
      order.holds.push_back(releases_.find_open(old->name(), old->header().generation));
    }
  }
  if (dry_run) return order;

  if (const auto configured = configure_(next); !configured)
    return Error{configured.error().message, kFailed};
  order.steps = core::reload_steps(context_.cluster, differences);
  order.end = [this, next, before](bool succeeded) {
    if (!succeeded) releases_.restore_state_dirs();
    if (succeeded) {
      context_.root.config = next;
      save(context_.keeper, context_.root);
    } else if (const auto restored = configure_(before); !restored) {
      context_.journal.write(logs::Level::error, logs::EventKind::reload, "", restored.error().message);
    }
  };
  return order;
}

}  // namespace kume::daemon
