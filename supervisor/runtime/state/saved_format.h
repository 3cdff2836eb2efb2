#pragma once

#include "keeper/codec.h"
#include "runtime/state/saved.h"

// The fields of the saved state. Renaming or redefining one needs a new keeper::kFormatVersion, and a
// migration.
namespace kume {
BOOST_DESCRIBE_ENUM(Command::Verb, start, stop, restart, scale, signal, reload, upgrade, shutdown, deploy,
                    rollback)
BOOST_DESCRIBE_ENUM(StartError::Step, other, enter_directory, find_program, execute)
KUME_SAVED(Address, host, port, path)
KUME_SAVED(Command, verb, services, all, number, slot, dry_run, prune, kill, watched, parallel, dir, link,
           keep, user)
KUME_SAVED(StartError, step, code, message)
}  // namespace kume

namespace kume::os {
KUME_SAVED(Account, uid, gid, groups, name, home, shell)
KUME_SAVED(ListenerOptions, address, backlog, v6_only, mode, uid, gid, inherited)
}  // namespace kume::os

namespace kume::deploys {
KUME_SAVED(Link, path, written, target)
}  // namespace kume::deploys

namespace kume::config {
BOOST_DESCRIBE_ENUM(Input, null, open)
BOOST_DESCRIBE_ENUM(Pass, automatic, activation, standard_input, preload, proxy)
BOOST_DESCRIBE_ENUM(Probe::Kind, http, tcp, exec)
BOOST_DESCRIBE_ENUM(Ready, automatic, notify, node_ipc, probe)
BOOST_DESCRIBE_ENUM(Restart, always, on_failure, never)
BOOST_DESCRIBE_ENUM(StopScope, main, tree, commands)
KUME_SAVED(Command, words, line, shell)
KUME_SAVED(Certificate, cert, key)
KUME_SAVED(Listen, address, http, opaque, name, backlog, mode, owner, h2, tls, hosts, sticky, redirect,
           acme_challenge)
KUME_SAVED(Probe, kind, target, headers, status, command, interval, timeout, failures)
KUME_SAVED(Limit, resource, soft, hard)
KUME_SAVED(Resources, memory, millicores, tasks)
KUME_SAVED(Sandbox, writable, readable, token_file)
KUME_SAVED(Process, command, dir, user, group, umask, nice, limits, inherit_env, env_files, env, input, tty,
           listen, pass, port_pass, ready, ready_probe, watchdog, resources, sandbox)
KUME_SAVED(Backoff, min, max, reset, max_restarts)
KUME_SAVED(Batch, amount, percent)
KUME_SAVED(Policy, workers, autostart, oneshot, schedule, timeout, depends_on, after, essential, restart,
           success_codes, restart_delay, backoff, overlap, min_uptime, start_timeout, drain_timeout,
           drain_grace, stop_signal, stop_scope, stop_timeout, health, max_memory, probation, batch, watch)
KUME_SAVED(Service, name, process, policy, logs)
KUME_SAVED(Status, listen, token_file, tls_cert, tls_key)
KUME_SAVED(Hook, on, command, dir, timeout)
KUME_SAVED(Notify, on, url, to, from, recover_after)
KUME_SAVED(Config, path, state_dir, status, control_group, logs, hooks, services, notify)
}  // namespace kume::config

namespace kume::core::ending {
KUME_SAVED(Code, code)
KUME_SAVED(Signal, signal, core_dumped)
KUME_SAVED(TimedOut, allowed, job)
KUME_SAVED(FailedProbe, times, reason)
KUME_SAVED(MissedWatchdog, allowed)
KUME_SAVED(TooMuchMemory, used, limit)
KUME_SAVED(OutOfMemory, limit)
KUME_SAVED(Migrated, words)
KUME_SAVED(TooManyErrors, fresh, old)
KUME_SAVED(Unanswered, fresh, old, waited)
}  // namespace kume::core::ending

namespace kume::core::task {
KUME_SAVED(Launch, service, generation)
KUME_SAVED(Start, launches, only_wait)
KUME_SAVED(Stop, services, by_command, unless_generation)
KUME_SAVED(Roll, targets, kind, in_reload)
KUME_SAVED(AwaitIdle, services)
KUME_SAVED(Run, services)
KUME_SAVED(Scale, service, workers)
KUME_SAVED(Retune, spec, rank)
KUME_SAVED(Add, spec, rank, generation)
KUME_SAVED(Remove, services)
KUME_SAVED(SetEnded, service, generation, slots)
KUME_SAVED(ForgetRejection, service, only_of_reload)
KUME_SAVED(ExcuseRejection, service)
KUME_SAVED(AwaitDrained, targets)
KUME_SAVED(AwaitProbation, targets)
KUME_SAVED(ChangeWorker, service, slot, restart)
}  // namespace kume::core::task

namespace kume::core {
BOOST_DESCRIBE_ENUM(Cause, crash, exit, start_timeout, health, watchdog, memory, listener)
BOOST_DESCRIBE_ENUM(FirstTry, pending, succeeded, failed)
BOOST_DESCRIBE_ENUM(Mode, stopped, waiting, active, closing, ended)
BOOST_DESCRIBE_ENUM(Rollout::Stage, canary, replacing, draining, rolling_back)
BOOST_DESCRIBE_ENUM(Rollout::Kind, judged, watched, back)
BOOST_DESCRIBE_ENUM(Likeness, other_release, same_release, other_listeners)
// Those that can end a command whose steps have begun.
BOOST_DESCRIBE_ENUM(Failure::Kind, interrupted_by_stop, interrupted_by_rollback, interrupted_by_shutdown,
                    no_such_worker, service_stopped, dependency_failed, job_failed, start_failed,
                    scale_failed, release_failed)
KUME_SAVED(Tally, answers, errors)
KUME_SAVED(Starting, deadline, proven, awaits_health)
KUME_SAVED(Ready, since)
KUME_SAVED(WindingDown, deadline)
KUME_SAVED(Draining, deadline)
KUME_SAVED(Stopping, deadline)
KUME_SAVED(Exited, deadline, planned, succeeded)
KUME_SAVED(Worker, id, generation, started, phase, unhealthy, outdated)
KUME_SAVED(Exit, how, worker, at, daemonized, last_lines, hint)
KUME_SAVED(Backoff, until)
KUME_SAVED(NoRestart, succeeded, by_command)
KUME_SAVED(RecentFailure, at, killed)
KUME_SAVED(Slot, current, replacement, leaving, restart, generation, restarts, failures, restart_cause,
           first_try, last_exit, recent_failures)
KUME_SAVED(Rollout, stage, target, kind, in_reload, forgave_kill, suspicion)
KUME_SAVED(Rejection, exit, generation, in_reload, going_back, excused)
KUME_SAVED(Probation, generation, until, baseline)
KUME_SAVED(ServiceState, mode, stopped_by_command, scale, rank, generation, last_generation, rollout,
           rejection, previous, probation, likeness, other_specs, restarts, rollouts_done, rollouts_failed,
           connections_cut, work_lost)
KUME_SAVED(ServiceChange, name, workers, added, removed, replaced, rescaled, retuned, starts, stops)
KUME_SAVED(Failure, kind, service, detail, exit, restored, serving, wanted, while_undoing)
KUME_SAVED(Move, link, dir, commit, id, services)
KUME_SAVED(Attempt, service, from, to)
KUME_SAVED(Outcome, command, services, changes, settings_changed, signalled, began, failures, connections_cut,
           work_lost, move, attempts)
KUME_SAVED(Target, service, generation)
KUME_SAVED(Step, task, undo)
KUME_SAVED(Progress, step, begun, settled, wanted_before, was_down, last_worker, undoing, failures)
KUME_SAVED(Plan, steps, progress, outlasts_stops, guards)
KUME_SAVED(Operation, id, outcome, touches, holds, settings, plan, concluded)
KUME_SAVED(ClusterState, settings, exit_status)
}  // namespace kume::core

namespace kume::runtime {
KUME_SAVED(Location, named_dir, word, dir, found, path, file)
KUME_SAVED(Release, service, generation, process, files, account, location, loads_library, passes_port,
           state_dir, listeners, program, link, commit)
KUME_SAVED(SupervisorState, default_state_dir, pid, started, upgrades, upgraded_at)
}  // namespace kume::runtime
