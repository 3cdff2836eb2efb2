#pragma once

#include "core/service.h"

// One worker's way from spawn to exit. Each function changes its phase and asks for the matching action.
namespace kume::core {

void spawn(Service& service, int slot, Role role, int generation, TimePoint now);
// Its process exists, and its uptime and its deadline count from now.
void mark_started(Service& service, int slot, WorkerId id, TimePoint now);
// In a judged rollout, or a restart of its slot, a new worker is ready only once its `health` probe has
// passed too.
bool must_pass_health(const Service& service, int slot, const Worker& worker);
void mark_ready(Service& service, int slot, WorkerId id, TimePoint now);
// Takes it out of service, if the slot has one in this role.
void retire(Service& service, int slot, Role role, TimePoint now);
// From WindingDown to Draining, and from Draining to Stopping.
void drain(Service& service, int slot, Worker& worker, TimePoint now, bool overdue = false);
void send_stop_signal(Service& service, int slot, Worker& worker, TimePoint now);
// A worker that is starting or stopping asks for more time. It never gets less.
void extend_deadline(Worker& worker, TimePoint until);

// It is replaced. Only a worker that serves is kept until its replacement is ready.
void mark_unhealthy(Service& service, int slot, WorkerId id, Ending why, TimePoint now);
// Stops a worker that still runs, and counts that as its failure.
void give_up_on(Service& service, int slot, Role role, Ending why, TimePoint now);
// Its main process has ended.
void mark_exited(Service& service, int slot, WorkerId id, const event::Ended& ended, TimePoint now);
// Whether it would matter that such an end left descendants. Scanning /proc for those is slow.
bool may_have_daemonized(const Service& service, const Worker& worker, const Ending& how, TimePoint now);

// Asks for the action that its phase began with, which a previous supervisor may not have carried out.
void repeat_action(Service& service, int slot, const Worker& worker);
void repeat_spawn(Service& service, int slot, const Worker& worker);

}  // namespace kume::core
