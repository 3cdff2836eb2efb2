#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/client.h"
#include "drill/traffic.h"

namespace kume::drill {

enum class Step { kill_one, kill_all, restart };

struct Drill {
  const api::Client& client;
  std::string service;
  Target target;
  bool keep_alive = false;
};

struct StepResult {
  Step step = Step::kill_one;
  RequestTotals totals;
  std::optional<Duration> recovery;  // until every worker was ready again; unset if that did not happen
  std::vector<std::string> broken;   // the promises that were not kept
};

// A bad request if no service has exactly that name.
api::ClientResult<api::ServiceStatus> service_status(const api::Client& client, const std::string& name);
// Whether every wanted worker is ready, and no rollout is under way.
bool is_steady(const api::ServiceStatus& service);

// An error if the step could not be carried out at all.
api::ClientResult<StepResult> perform(const Drill& drill, Step step);

}  // namespace kume::drill
