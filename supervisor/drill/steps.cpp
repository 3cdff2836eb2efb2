#include "drill/steps.h"

#include <algorithm>
#include <csignal>

#include "drill/subject.h"

namespace kume::drill {
namespace {

using namespace std::chrono_literals;
using Verb = control::Command::Verb;

constexpr auto kSettling = 300ms;  // of undisturbed load, before and after
constexpr auto kRecoveryTimeout = 120s;
constexpr Duration kShortestPoll = 2ms;

// When the service was first seen whole again without the victims, which are pids by slot.
Result<std::optional<TimePoint>> await_recovery(const Drill& drill, const std::map<int, int>& victims) {
  const TimePoint began = Clock::now();
  for (TimePoint now = began; now - began < kRecoveryTimeout;) {
    const Subject subject = KUME_TRY(observe(drill.client, drill.service));
    now = Clock::now();
    const auto replaced = [&](const auto& victim) {
      return subject.ready.contains(victim.first) && subject.ready.at(victim.first) != victim.second;
    };
    if (subject.steady && std::ranges::all_of(victims, replaced)) return std::optional(now);
    if (subject.state == "stopped") break;
    std::this_thread::sleep_for(std::max(kShortestPoll, (now - began) / 50));
  }
  return std::optional<TimePoint>();
}

// A killed worker can have held one connection of each client. Whatever waited in the listener's queue, or
// came later, must be answered.
void judge_kill(Finding& finding, size_t victims, TimePoint recovered) {
  const auto count = [&](auto condition) { return std::ranges::count_if(finding.tally.lost, condition); };
  const size_t refused = count([](const Attempt& lost) { return lost.fate == Fate::refused; });
  const size_t cut =
      count([&](const Attempt& lost) { return lost.fate == Fate::cut && lost.connected_at < recovered; });
  const size_t stray = finding.tally.lost.size() - refused - std::min(cut, victims * kClients);
  if (refused > 0) finding.broken.push_back(fmt::format("connections were refused: {}", refused));
  if (stray > 0) {
    finding.broken.push_back(fmt::format("requests were lost that no killed worker had accepted: {}", stray));
  }
}

}  // namespace

Result<Finding> perform(const Drill& drill, Step step) {
  Traffic traffic(drill.target, drill.keep_alive);
  std::this_thread::sleep_for(kSettling);

  const Subject subject = KUME_TRY(observe(drill.client, drill.service));
  if (!subject.steady)
    return error("{} is no longer steady (it is {}), so the drill stops", drill.service, subject.state);
  std::map<int, int> victims = subject.ready;
  control::Command command{.verb = Verb::signal, .services = {drill.service}, .number = SIGKILL};
  if (step == Step::kill_one) {
    victims = {*victims.begin()};
    command.slot = victims.begin()->first;
  } else if (step == Step::restart) {
    command = {.verb = Verb::restart, .services = {drill.service}};
  }

  Finding finding{step};
  const TimePoint began = Clock::now();
  const control::Outcome outcome = KUME_TRY(drill.client.send(command));
  std::optional<TimePoint> recovered;
  if (outcome.status == 0) {
    recovered = KUME_TRY(await_recovery(drill, victims));
    if (!recovered) finding.broken.emplace_back("the workers did not all become ready again");
  } else if (step == Step::restart) {
    finding.broken.push_back((outcome.status == control::kDoneWithLosses ? "" : "the restart failed: ") +
                             outcome.message);
  } else {
    return error("cannot kill the workers of {}: {}", drill.service, outcome.message);
  }
  if (recovered) {
    finding.recovery = *recovered - began;
    std::this_thread::sleep_for(kSettling);
  }
  finding.tally = traffic.finish();

  if (step != Step::restart) {
    judge_kill(finding, victims.size(), recovered.value_or(Clock::now()));
  } else if (!finding.tally.lost.empty()) {
    finding.broken.push_back(fmt::format("requests were lost to a restart: {}", finding.tally.lost.size()));
  }
  return finding;
}

}  // namespace kume::drill
