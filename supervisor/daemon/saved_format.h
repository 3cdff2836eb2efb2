#pragma once

#include "daemon/saved.h"
#include "keeper/codec.h"

// The fields of the handover state. Renaming or redefining one needs a new keeper::kFormatVersion.
namespace kume {
BOOST_DESCRIBE_STRUCT(Address, (), (host, port, path))
}

namespace kume::os {
BOOST_DESCRIBE_STRUCT(Account, (), (uid, gid, groups, name, home, shell))
BOOST_DESCRIBE_STRUCT(ListenerOptions, (), (address, backlog, v6_only, mode, uid, gid, inherited))
}  // namespace kume::os

namespace kume::config {
BOOST_DESCRIBE_ENUM(Input, null, open)
BOOST_DESCRIBE_ENUM(Pass, automatic, activation, standard_input, preload)
BOOST_DESCRIBE_ENUM(Probe::Kind, http, tcp, exec)
BOOST_DESCRIBE_ENUM(Ready, automatic, notify, node_ipc, probe)
BOOST_DESCRIBE_ENUM(Restart, always, on_failure, never)
BOOST_DESCRIBE_ENUM(StopScope, main, tree, commands)
BOOST_DESCRIBE_STRUCT(Command, (), (words, line, shell))
BOOST_DESCRIBE_STRUCT(Listen, (), (address, http, opaque, name, backlog, mode, owner))
BOOST_DESCRIBE_STRUCT(Probe, (), (kind, target, headers, status, command, interval, timeout, failures))
BOOST_DESCRIBE_STRUCT(Limit, (), (resource, soft, hard))
BOOST_DESCRIBE_STRUCT(Process, (),
                      (command, dir, user, group, umask, nice, limits, inherit_env, env_files, env, input,
                       tty, listen, pass, ready, ready_probe, watchdog))
BOOST_DESCRIBE_STRUCT(Backoff, (), (min, max, reset, max_restarts))
BOOST_DESCRIBE_STRUCT(Policy, (),
                      (workers, autostart, oneshot, schedule, timeout, depends_on, after, essential, restart,
                       success_codes, restart_delay, backoff, overlap, min_uptime, start_timeout,
                       drain_timeout, drain_grace, stop_signal, stop_scope, stop_timeout, health, max_memory))
BOOST_DESCRIBE_STRUCT(Service, (), (name, process, policy, logs))
BOOST_DESCRIBE_STRUCT(Status, (), (listen, token_file, tls_cert, tls_key))
BOOST_DESCRIBE_STRUCT(Hook, (), (on, command, dir, timeout))
BOOST_DESCRIBE_STRUCT(Config, (), (path, state_dir, status, control_group, logs, hooks))
}  // namespace kume::config

namespace kume::core {
BOOST_DESCRIBE_ENUM(Exit::Kind, code, signal, unknown, not_started, timeout, unhealthy)
BOOST_DESCRIBE_ENUM(FirstTry, pending, succeeded, failed)
BOOST_DESCRIBE_ENUM(Mode, stopped, waiting, active, closing, ended)
BOOST_DESCRIBE_ENUM(Rollout::Stage, canary, replacing, draining, rolling_back)
BOOST_DESCRIBE_STRUCT(Starting, (), (deadline))
BOOST_DESCRIBE_STRUCT(Ready, (), (since))
BOOST_DESCRIBE_STRUCT(Draining, (), (deadline))
BOOST_DESCRIBE_STRUCT(Stopping, (), (deadline))
BOOST_DESCRIBE_STRUCT(Killed, (), ())
BOOST_DESCRIBE_STRUCT(Remains, (), (deadline, planned))
BOOST_DESCRIBE_STRUCT(Worker, (), (id, generation, started, phase, condemned, drain_timeout, stop_timeout))
BOOST_DESCRIBE_STRUCT(Exit, (), (kind, value, reason, worker, at, last_lines, hint))
BOOST_DESCRIBE_STRUCT(Fill, (), ())
BOOST_DESCRIBE_STRUCT(Backoff, (), (until))
BOOST_DESCRIBE_STRUCT(Rest, (), (succeeded))
BOOST_DESCRIBE_STRUCT(Slot, (),
                      (incumbent, successor, leaving, vacancy, generation, restarts, failures, lost_to,
                       first_try, last_exit))
BOOST_DESCRIBE_STRUCT(Rollout, (), (stage, target))
BOOST_DESCRIBE_STRUCT(Header, (),
                      (mode, stopped_by_command, scale, rank, generation, last_generation, rollout, rejection,
                       rejected_in_reload, restarts, rollouts_done, rollouts_failed, connections_cut,
                       work_lost))
}  // namespace kume::core

namespace kume::daemon {
BOOST_DESCRIBE_STRUCT(Location, (), (named_dir, word, dir, found, path, file))
BOOST_DESCRIBE_STRUCT(Release, (), (generation, spec, files, account, location, state_dir))
BOOST_DESCRIBE_STRUCT(Root, (),
                      (config, default_state_dir, pid, started, upgrades, upgraded_at, shutting_down))
}  // namespace kume::daemon
