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
// Another worker of the same generation takes the slot.
void restart_worker(Service& service, int slot);
// The slot stays empty until the service or the slot is started or restarted.
void stop_worker(Service& service, int slot);
// Runs a oneshot again. False if it is still running.
bool run_again(Service& service);
// Makes it a service that has ended with these slots. It must have no worker but those that are leaving.
void set_ended(Service& service, int generation, const std::vector<Slot>& slots);

}  // namespace kume::core
