#include "core/reload.h"
#include "daemon/planner.h"

namespace kume::daemon {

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
      context_.journal.write(logs::Level::error, "reload", "", restored.error().message);
    }
  };
  return order;
}

}  // namespace kume::daemon
