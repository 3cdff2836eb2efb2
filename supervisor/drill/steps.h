#pragma once

#include <optional>
#include <string>
#include <vector>

#include "control/client.h"
#include "drill/traffic.h"

namespace kume::drill {

enum class Step { kill_one, kill_all, restart };

struct Drill {
  const control::Client& client;
  std::string service;
  Target target;
  bool keep_alive = false;
};

struct Finding {
  Step step = Step::kill_one;
  Tally tally;
  std::optional<Duration> recovery;  // until every worker was ready again; unset if that did not happen
  std::vector<std::string> broken;   // the promises that were not kept
};

// An error if the step could not be carried out at all.
Result<Finding> perform(const Drill& drill, Step step);

}  // namespace kume::drill
