#include "drill/steps.h"

#include <algorithm>
#include <csignal>

namespace kume::drill {
namespace {

using namespace std::chrono_literals;
using Verb = api::Command::Verb;

constexpr auto kSettleTime = 300ms;  // of undisturbed load, before and after
constexpr auto kRecoveryTimeout = 120s;
constexpr Duration kShortestPoll = 2ms;

// When the service was first seen steady with every victim replaced. The victims are pids by slot.
api::ClientResult<std::optional<TimePoint>> await_recovery(const Drill& drill,
                                                           const std::map<int, int>& victims) {
  const TimePoint began = Clock::now();
  for (TimePoint now = began; now - began < kRecoveryTimeout;) {
    const api::ServiceStatus service = KUME_TRY(service_status(drill.client, drill.service));
    now = Clock::now();
    const std::map<int, int> ready = service.ready_pids();
    const auto replaced = [&](const auto& victim) {
      return ready.contains(victim.first) && ready.at(victim.first) != victim.second;
    };
    if (is_steady(service) && std::ranges::all_of(victims, replaced)) return std::optional(now);
    if (service.state == api::ServiceState::stopped) break;
    std::this_thread::sleep_for(std::max(kShortestPoll, (now - began) / 50));
  }
  return std::optional<TimePoint>();
}

// A killed worker can have held one connection of each client. Whatever waited in the listener's queue, or
// came later, must be answered. The proxy answers with an error in place of a worker that was killed.
void check_kill_losses(StepResult& result, size_t victims, TimePoint recovered, bool proxied) {
  const AttemptKind killed = proxied ? AttemptKind::server_error : AttemptKind::cut;
  const auto count = [&](auto condition) { return std::ranges::count_if(result.totals.lost, condition); };
  const size_t refused = count([](const Attempt& lost) { return lost.kind == AttemptKind::refused; });
  const size_t cut = count([&](const Attempt& lost) {
    return (lost.kind == AttemptKind::cut || lost.kind == killed) && lost.connected_at < recovered;
  });
  const size_t stray = result.totals.lost.size() - refused - std::min(cut, victims * kClients);
  if (refused > 0) result.broken.push_back(fmt::format("connections were refused: {}", refused));
  if (stray > 0) {
    result.broken.push_back(fmt::format("requests were lost that no killed worker had accepted: {}", stray));
  }
}

}  // namespace

api::ClientResult<api::ServiceStatus> service_status(const api::Client& client, const std::string& name) {
  api::Status status = KUME_TRY(client.status("/durum?service=" + api::query_value(name)));
  std::string names;
  for (api::ServiceStatus& service : status.services) {
    if (service.name == name) return std::move(service);
    names += (names.empty() ? "" : ", ") + service.name;
  }
  return api::bad_request(error("no service is named \"{}\"; a drill takes one of: {}", name, names));
}

bool is_steady(const api::ServiceStatus& service) {
  return !service.rollout && service.wanted > 0 && std::ssize(service.ready_pids()) == service.wanted;
}

api::ClientResult<StepResult> perform(const Drill& drill, Step step) {
  Traffic traffic(drill.target, drill.keep_alive);
  std::this_thread::sleep_for(kSettleTime);

  const api::ServiceStatus service = KUME_TRY(service_status(drill.client, drill.service));
  if (!is_steady(service))
    return error("{} is no longer steady (it is {}), so the drill stops", drill.service,
                 name_of(service.state));
  std::map<int, int> victims = service.ready_pids();
  api::Command command{.verb = Verb::signal, .services = {drill.service}, .number = SIGKILL};
  if (step == Step::kill_one) {
    victims = {*victims.begin()};
    command.slot = victims.begin()->first;
  } else if (step == Step::restart) {
    command = {.verb = Verb::restart, .services = {drill.service}};
  }

  StepResult result{step};
  const TimePoint began = Clock::now();
  const api::Outcome outcome = KUME_TRY(drill.client.send(command));
  std::optional<TimePoint> recovered;
  if (outcome.status == ExitStatus::ok) {
    recovered = KUME_TRY(await_recovery(drill, victims));
    if (!recovered) result.broken.emplace_back("the workers did not all become ready again");
  } else if (step == Step::restart) {
    result.broken.push_back((outcome.status == ExitStatus::done_with_losses ? "" : "the restart failed: ") +
                            outcome.message);
  } else {
    return error("cannot kill the workers of {}: {}", drill.service, outcome.message);
  }
  if (recovered) {
    result.recovery = *recovered - began;
    std::this_thread::sleep_for(kSettleTime);
  }
  result.totals = traffic.finish();

  if (step != Step::restart) {
    check_kill_losses(result, victims.size(), recovered.value_or(Clock::now()), drill.target.proxied);
  } else if (!result.totals.lost.empty()) {
    result.broken.push_back(fmt::format("requests were lost to a restart: {}", result.totals.lost.size()));
  }
  return result;
}

}  // namespace kume::drill
