#include "runtime/process/hooks.h"

#include <algorithm>

#include "logs/record.h"
#include "runtime/words.h"

namespace kume::runtime {

constexpr int kMaxRunning = 4;
constexpr size_t kMaxWaiting = 64;

Hooks::Hooks(const core::Cluster& cluster, SharedHost host, HelperProcesses& helpers, EventLog& log)
    : cluster_(cluster), host_(std::move(host)), helpers_(helpers), log_(log) {
  log.subscribe([this](const logs::Event& event) {
    for (const config::Hook& hook : cluster_.settings().hooks) {
      if (std::ranges::count(hook.on, name_of(event.kind)) == 0) continue;
      waiting_.size() < kMaxWaiting ? waiting_.push_back({hook, event}) : void(++skipped_);
    }
  });
}

void Hooks::launch() {
  for (; running_ < kMaxRunning && !waiting_.empty(); waiting_.pop_front()) run(waiting_.front());
  if (skipped_ == 0 || waiting_.size() == kMaxWaiting) return;
  log_.write(logs::Level::warning, logs::EventKind::hook, "",
             fmt::format("{} hook runs were skipped, as {} were waiting already", std::exchange(skipped_, 0),
                         kMaxWaiting));
}

Duration Hooks::longest_timeout() const {
  Duration longest{};
  for (const config::Hook& hook : cluster_.settings().hooks) longest = std::max(longest, hook.timeout);
  return longest;
}

void Hooks::run(const Call& call) {
  const logs::Event& event = call.event;
  const int slot = event.slot.value_or(0);
  const auto make = [call, slot, host = host_] {
    // A hook runs as a service would that has only a command and a directory.
    Release release{.service = call.event.service, .state_dir = host->state_dir};
    for (const char letter : call.hook.dir) release.process.dir.append(letter == '$' ? 2 : 1, letter);
    return helper_request({release, *host, slot}, call.hook.command, [&](config::Environment& environment) {
      environment["KUME_EVENT"] = name_of(call.event.kind);
    });
  };
  const auto done = [this, event](const std::optional<core::Ending>& failure) {
    --running_;
    if (!failure) return;
    log_.write(logs::Level::warning, logs::EventKind::hook, event.service,
               fmt::format("the hook for {} {}", name_of(event.kind), describe(*failure).reason));
  };
  const bool has_log = cluster_.services().find(event.service) != nullptr;
  ++running_;
  helpers_.run({"hook/" + call.hook.dir, make, call.hook.timeout,
                logs::render_json(logs::to_record(event)) + "\n",
                has_log ? std::optional(std::pair(event.service, slot)) : std::nullopt, done});
}

}  // namespace kume::runtime
