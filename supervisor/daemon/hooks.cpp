#include "daemon/hooks.h"

#include <algorithm>

namespace kume::daemon {

constexpr int kMaxRunning = 4;
constexpr size_t kMaxWaiting = 64;

Hooks::Hooks(Context& context, Errands& errands) : context_(context), errands_(errands) {
  context.journal.subscribe([this](const logs::Event& event) {
    for (const config::Hook& hook : context_.root.config.hooks) {
      if (std::ranges::count(hook.on, name_of(event.kind)) == 0) continue;
      if (waiting_.size() < kMaxWaiting) {
        waiting_.push_back({hook, event});
      } else {
        ++skipped_;
      }
    }
  });
}

void Hooks::launch() {
  for (; running_ < kMaxRunning && !waiting_.empty(); waiting_.pop_front()) {
    if (const auto started = run(waiting_.front()); !started)
      complain(waiting_.front(), "could not start: " + started.error().message);
  }
  if (skipped_ == 0 || waiting_.size() == kMaxWaiting) return;
  context_.journal.write(logs::Level::warning, logs::EventKind::hook, "",
                         fmt::format("{} hook runs were skipped, as {} were waiting already",
                                     std::exchange(skipped_, 0), kMaxWaiting));
}

Result<> Hooks::run(const Call& call) {
  // A hook runs as a service would that has only a command and a directory.
  Release release{.spec = {.name = call.event.service}, .state_dir = context_.root.config.state_dir};
  for (const char letter : call.hook.dir) release.spec.process.dir.append(letter == '$' ? 2 : 1, letter);
  const int slot = call.event.slot.value_or(0);
  const Invocation invocation(release, context_.surroundings, slot);
  config::Environment environment = KUME_TRY(invocation.environment());
  environment["KUME_EVENT"] = name_of(call.event.kind);
  os::SpawnRequest request = KUME_TRY(invocation.request(call.hook.command, std::move(environment)));
  const Fd input = KUME_TRY(memory_file(logs::to_json(call.event) + "\n"));
  request.fds = {input.get()};

  const auto done = [this, call](const std::optional<std::string>& failure) {
    --running_;
    if (failure) complain(call, *failure);
  };
  const bool has_log = context_.cluster.find(call.event.service) != nullptr;
  KUME_TRY(errands_.run(std::move(request), call.hook.timeout, done,
                        has_log ? std::optional(Errands::LogAs{call.event.service, slot}) : std::nullopt));
  ++running_;
  return {};
}

void Hooks::complain(const Call& call, const std::string& failure) {
  context_.journal.write(logs::Level::warning, logs::EventKind::hook, call.event.service,
                         fmt::format("the hook for {} {}", name_of(call.event.kind), failure));
}

}  // namespace kume::daemon
