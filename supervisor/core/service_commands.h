#pragma once

#include "core/service.h"

// What commands do to one service. They only change its state; `reconcile` then acts on that.
namespace kume::core {

// It starts when its dependencies are ready. If it is up already, its empty slots try again now.
void start(Service& service, std::optional<int> generation);
void stop(Service& service, bool by_command);
void kill(Service& service);
void scale(Service& service, std::optional<int> workers);
void retune(Service& service, config::Service spec, int rank);
// Runs a oneshot again. False if it is still running.
bool run_again(Service& service);
// Makes it a service that has ended with these slots. It must have no process left.
void set_ended(Service& service, int generation, const std::vector<Slot>& slots);

}  // namespace kume::core
