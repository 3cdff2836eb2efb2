#include "monitor/incidents.h"

#include <algorithm>

#include "config/units.h"

namespace kume::monitor {
namespace {

using api::ServiceState;

// A supervisor that keeps dying as it starts is one incident.
constexpr Duration kSupervisorTrial = std::chrono::seconds(5);

struct Rule {
  std::string_view kind;
  Topic topic;
  bool by_default = true;
};
constexpr Rule kRules[] = {{"crash", Topic::failing},
                           {"crash_loop", Topic::failing},
                           {"unhealthy", Topic::failing},
                           {"gave_up", Topic::failing},
                           {"ended", Topic::none},
                           {"killed", Topic::killed},
                           {"cut", Topic::cut, false},
                           {"rollout_done", Topic::none, false},
                           {"rollout_failed", Topic::none},
                           {"rollback", Topic::none},
                           {"reload_failed", Topic::none},
                           {kErrorRate, Topic::errors},
                           {kSupervisorLost, Topic::supervisor}};

const Rule* rule_for(const logs::Record& event) {
  const Rule* rule = std::ranges::find(kRules, event.kind, &Rule::kind);
  return rule != std::end(kRules) ? rule : nullptr;
}

bool is_well(const api::ServiceStatus& service) {
  return service.state == ServiceState::running || service.state == ServiceState::done ||
         (service.state == ServiceState::scheduled && service.as_configured);
}

// Empty for what needs no word at its end.
std::string recovery_text(const Incident& incident) {
  switch (incident.topic) {
    case Topic::failing:
      if (incident.failures <= 1) return "has recovered";
      return fmt::format("has recovered, after {} failures in {}", incident.failures,
                         config::duration_text(std::max<Duration>(incident.last - incident.began, {})));
    case Topic::errors:
      return "has recovered: its share of 5xx answers is back to normal";
    case Topic::supervisor:
      return "the supervisor is back";
    default:
      return "";
  }
}

}  // namespace

logs::Record make_event(WallTime time, logs::Level level, std::string kind, std::string service,
                        std::string text) {
  return {.time = time,
          .service = std::move(service),
          .stream = logs::Stream::event,
          .text = std::move(text),
          .level = level,
          .kind = std::move(kind)};
}

bool Incidents::is_wanted(const logs::Record& event) const {
  if (!target_.on.empty()) return std::ranges::count(target_.on, event.kind) > 0;
  // As an error, `ended` repeats a `crash` or a `gave_up`. As a warning, it says that the whole cluster
  // stops.
  return rule_for(event)->by_default && !(event.kind == "ended" && event.level == logs::Level::error);
}

Incident* Incidents::find(const std::string& service, Topic topic) {
  const auto found = std::ranges::find_if(
      open_, [&](const Incident& each) { return each.service == service && each.topic == topic; });
  return found != open_.end() ? &*found : nullptr;
}

bool Incidents::add(const logs::Record& event) {
  const Rule* rule = rule_for(event);
  if (rule == nullptr) return false;
  const bool wanted = is_wanted(event);
  if (rule->topic == Topic::none) return wanted;
  if (rule->topic == Topic::killed && find(event.service, Topic::failing) != nullptr) return false;

  Incident* incident = find(event.service, rule->topic);
  const bool is_new = incident == nullptr;
  if (is_new && !wanted) return false;
  if (is_new) incident = &open_.emplace_back(Incident{event.service, rule->topic, *event.time});
  incident->last = *event.time;
  incident->good_answers.reset();
  incident->failures += event.kind == "crash" || event.kind == "unhealthy" ? 1 : 0;
  // It needs a person now, which the first message did not say.
  const bool grave =
      event.kind == "gave_up" || (event.kind == kErrorRate && event.level == logs::Level::error);
  const bool worse = wanted && grave && !std::exchange(incident->got_worse, true);
  return is_new || worse;
}

std::vector<logs::Record> Incidents::review(const api::Status& status, WallTime now) {
  std::vector<logs::Record> ended;
  const auto is_over = [&](Incident& incident) {
    if (incident.topic == Topic::supervisor) {
      if (status.supervisor.uptime < std::min(target_.recover_after, kSupervisorTrial)) return false;
    } else {
      const auto service = std::ranges::find(status.services, incident.service, &api::ServiceStatus::name);
      // Somebody has stopped or removed it, which is no recovery.
      if (service == status.services.end() || service->stopped_by_command) return true;
      if (incident.topic == Topic::failing) {
        // A job that is running has neither failed nor succeeded yet.
        if (service->oneshot && service->state == ServiceState::running) return false;
        is_well(*service) ? void(incident.got_worse = false) : void(incident.last = now);
      }
      // That its visitors have left is no recovery.
      if (incident.topic == Topic::errors && service->answers) {
        const uint64_t good = service->answers->total - service->answers->errors;
        incident.good_answers = std::min(incident.good_answers.value_or(good), good);
        if (good == incident.good_answers) return false;
      }
      incident.last = std::min(incident.last, now);  // the clock may have been set back
      if (now - incident.last < target_.recover_after) return false;
    }
    if (std::string text = recovery_text(incident); !text.empty())
      ended.push_back(make_event(now, logs::Level::info, kRecovered, incident.service, std::move(text)));
    return true;
  };
  for (auto each = open_.begin(); each != open_.end();)
    each = is_over(*each) ? open_.erase(each) : std::next(each);
  return ended;
}

}  // namespace kume::monitor
