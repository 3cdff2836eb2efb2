#include "daemon/operations.h"

#include <algorithm>

namespace kume::daemon {

using Verb = api::Command::Verb;

bool Operations::Operation::meets(const Operation& other) const {
  return !services ||
         std::ranges::any_of(*services, [&](const std::string& name) { return other.touches(name); });
}

Operations::Operations(Context& context, Planner& planner, Releases& releases, Upgrade upgrade)
    : context_(context), planner_(planner), releases_(releases), upgrade_(std::move(upgrade)) {
  context.journal.subscribe([this](const logs::Event& event) {
    for (Operation& operation : operations_) {
      if (!operation.plan || event.service.empty() || !operation.touches(event.service)) continue;
      operation.reply.progress(event.service + ": " + event.message);
      operation.losses.add(event);
    }
  });
}

void Operations::submit(api::Command command, server::Reply reply) {
  constexpr size_t kMaxWaiting = 256;
  Operation operation{std::move(command), std::move(reply)};
  const Verb verb = operation.command.verb;
  if (verb != Verb::reload && verb != Verb::upgrade) {
    const auto names = planner_.select(operation.command);
    if (!names)
      return operation.reply.finish({static_cast<ExitStatus>(names.error().code), names.error().message});
    const bool starts = verb == Verb::start || verb == Verb::restart;
    const auto touched = starts ? planner_.with_stopped_dependencies(*names) : *names;
    operation.services.emplace(touched.begin(), touched.end());
  }
  if (verb != Verb::stop && operations_.size() >= kMaxWaiting) {
    return operation.reply.finish(
        {ExitStatus::failed, fmt::format("{} commands are waiting already", kMaxWaiting)});
  }
  for (Operation& earlier : operations_) {
    if (verb != Verb::stop || !earlier.services || !earlier.meets(operation)) continue;
    if (!earlier.begun) earlier.outcome = {ExitStatus::failed, "cancelled by a later `stop`"};
    if (earlier.plan && earlier.command.verb != Verb::stop)
      earlier.plan->cut_short("interrupted by a later `stop`");
  }
  operations_.push_back(std::move(operation));
}

bool Operations::only_awaits_jobs(const Operation& operation) const {
  const Verb verb = operation.command.verb;
  return (verb == Verb::start || verb == Verb::restart) && operation.plan &&
         operation.plan->is_at_last_step() &&
         std::ranges::all_of(*operation.services, [&](const std::string& name) {
           const core::Service* service = context_.cluster.find(name);
           return service == nullptr || service->policy().oneshot;
         });
}

bool Operations::must_wait(const Operation& operation) const {
  if (operation.command.verb == Verb::stop || operation.command.dry_run) return false;
  for (const Operation& earlier : operations_) {
    if (&earlier == &operation) break;
    // A job may run for hours, and only its client has any use for the end.
    if (earlier.meets(operation) && (operation.services || !only_awaits_jobs(earlier))) return true;
  }
  // What a previous supervisor began has no command here.
  return std::ranges::any_of(context_.cluster.services(), [&](const auto& entry) {
    const core::Service& service = entry.second;
    return operation.touches(service.name()) &&
           (service.header().rollout || (service.is_down() && service.has_processes()));
  });
}

bool Operations::advance() {
  bool moved = false;
  for (auto each = operations_.begin(); each != operations_.end();) {
    Operation& operation = *each;
    if (!operation.begun && !operation.outcome) {
      if (!must_wait(operation)) {
        begin(operation);
        moved = true;
      } else if (!std::exchange(operation.told_to_wait, true)) {
        operation.reply.progress("waiting for an earlier change to finish");
      }
    }
    if (operation.plan && !operation.outcome) {
      moved = operation.plan->advance(context_.cluster) || moved;
      if (operation.plan->has_finished()) conclude(operation);
    }
    if (!operation.outcome) {
      ++each;
      continue;
    }

    // Listeners that only this command held are closed before its client hears of the end.
    const bool held = operation.begun && !operation.command.dry_run;
    const server::Reply reply = std::move(operation.reply);
    const api::Outcome outcome = *std::move(operation.outcome);
    const auto services = std::move(operation.services);
    each = operations_.erase(each);
    if (held) services ? releases_.prune(*services) : releases_.prune_all();
    finished_.emplace_back(reply, outcome);
    moved = true;
  }
  return moved;
}

void Operations::answer() {
  for (const auto& [reply, outcome] : std::exchange(finished_, {})) reply.finish(outcome);
}

void Operations::begin(Operation& operation) {
  operation.begun = true;
  if (operation.command.verb == Verb::upgrade) {
    return upgrade_(operation.reply, [this, waiting = &operation](const std::string& failure) {
      for (Operation& each : operations_) {
        if (&each == waiting) each.outcome = {ExitStatus::failed, failure};
      }
    });
  }
  auto order = planner_.plan(operation.command);
  if (!order) {
    operation.outcome = {static_cast<ExitStatus>(order.error().code), order.error().message};
    if (operation.command.verb == Verb::reload && !operation.command.dry_run) {
      context_.journal.write(logs::Level::error, logs::EventKind::reload_failed, "",
                             "the reload changed nothing: " + order.error().message);
    }
    return;
  }
  operation.order = *std::move(order);
  operation.plan.emplace(std::move(operation.order.steps));
  operation.cut_before = total(operation, &core::Header::connections_cut);
  operation.lost_before = total(operation, &core::Header::work_lost);
}

void Operations::conclude(Operation& operation) {
  const auto& failure = operation.plan->failure();
  if (operation.order.end) operation.order.end(!failure);
  const uint64_t cut =
      std::max(total(operation, &core::Header::connections_cut), operation.cut_before) - operation.cut_before;
  operation.outcome = failure ? api::Outcome{ExitStatus::failed, failure->message, failure->last_lines}
                              : api::Outcome{ExitStatus::ok, operation.order.summary};
  operation.outcome->connections_cut = static_cast<int>(cut);

  const auto add_warnings = [&] {
    for (const std::string& line : operation.order.warnings) operation.outcome->message += "\n" + line;
  };
  if (operation.command.dry_run) return add_warnings();
  const bool reload = operation.command.verb == Verb::reload;
  if (!failure) {
    std::string line = operation.outcome->message;
    for (size_t at = 0; (at = line.find('\n', at)) != std::string::npos;) line.replace(at, 1, "; ");
    context_.journal.write(logs::Level::info, reload ? logs::EventKind::reload : logs::EventKind::command, "",
                           line);
  } else if (reload) {
    operation.outcome->message += "\nthe reload was undone";
    // A failure's hint may quote the worker, so only the client sees that.
    context_.journal.write(logs::Level::error, logs::EventKind::reload_failed, "",
                           "the reload failed and was undone");
  }
  add_warnings();
  operation.outcome->message += operation.losses.text();
  const bool promises_no_loss = reload || operation.command.verb == Verb::restart;
  if (!failure && promises_no_loss && total(operation, &core::Header::work_lost) > operation.lost_before)
    operation.outcome->status = ExitStatus::done_with_losses;
}

void Operations::abort(const std::string& why) {
  for (const Operation& operation : std::exchange(operations_, {}))
    finished_.emplace_back(operation.reply, api::Outcome{ExitStatus::failed, why});
  releases_.prune_all();
}

void Operations::abort_waiting(const std::string& why) {
  for (Operation& operation : operations_) {
    if (!operation.begun || operation.command.verb != Verb::upgrade)
      operation.reply.finish({ExitStatus::failed, why});
    operation.reply = {[](const std::string&) {}, [](const api::Outcome&) {}};
    if (!operation.begun) operation.outcome.emplace();
  }
}

uint64_t Operations::total(const Operation& operation, uint64_t core::Header::* counter) const {
  uint64_t sum = 0;
  for (const auto& [name, service] : context_.cluster.services())
    sum += operation.touches(name) ? service.header().*counter : 0;
  return sum;
}

}  // namespace kume::daemon
