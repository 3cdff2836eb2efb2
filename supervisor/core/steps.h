#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/plan.h"

// The steps that commands are made of.
namespace kume::core::steps {

struct Launch {
  std::string service;
  std::optional<int> generation;  // unset to keep the present one
};

// Side by side, as dependencies allow. It ends when each is ready or has failed once.
Step start(std::vector<Launch> launches);
// The same wait, for services that are starting already.
Step await(const std::vector<std::string>& services);
// Dependants first. It ends when no process is left.
Step stop(std::vector<std::string> services, bool by_command);
// A rollout. A oneshot takes the generation for its next run.
Step roll(const std::string& service, int generation, bool in_reload = false);
// Lets a running oneshot finish, runs it again and waits for the result.
std::vector<Step> run(const std::string& service);
// It ends when each new slot is ready or has failed once, and each surplus one is empty.
Step scale(const std::string& service, std::optional<int> workers);
Step retune(config::Service spec, int rank);

}  // namespace kume::core::steps
