#pragma once

#include "core/event.h"

// Everything that the lifecycle can ask for. Each comment names the events that answer.
namespace kume::core {

namespace action {

struct Spawn {  // Started, or Ended
  int generation = 0;
  WorkerId predecessor = 0;    // the worker that it replaces, if that still runs
  bool keep_original = false;  // a newer release has been tried, so the program's path may hold that one
  bool gated = false;          // keep users from it until Admit, whatever its `ready` setting
};
struct WatchAccepts {  // Accepting
  TimePoint settled;   // by then it has had time to load the preloaded library
};
struct CheckLibrary {};  // LibraryChecked
struct Admit {};         // let it take users' connections
struct RunProbe {        // ProbeEnded
  ProbePurpose purpose = ProbePurpose::readiness;
  config::Probe probe;
  bool alone = false;  // no other worker holds its listeners
};
struct ReadNotifications {};  // NotificationsRead
struct MeasureMemory {        // MemoryMeasured; it need be exact only above the limit
  uint64_t limit = 0;
};
struct Diagnose {};    // Diagnosed
struct WindDown {};    // WoundDown
struct ShareClients {  // while on, it ends each keep-alive connection after its next answer
  bool on = false;
};
struct Drain {  // Drained
  Duration grace{};
  bool overdue = false;        // it has wound down for all of `drain_timeout`
  bool diagnose = false;       // first, while it still runs
  bool requests_only = false;  // wait for requests, but for idle connections and streams only `grace`
};
struct Stop {  // ClientsQueued, if `queued_for` is set and there are any
  int signal = 0;
  config::StopScope scope = config::StopScope::main;
  Duration patience{};  // how long a parent has to pass the signal on
  std::optional<Duration> queued_for;
};
struct Kill {  // KillSent
  bool forced = false;
};
struct SendSignal {
  int signal = 0;
};
struct Sweep {  // LastLines, and Swept once its descendants have gone
  int signal = 0;
  bool planned = false;
  bool succeeded = false;
  bool diagnose = false;
};

struct OnWorker {
  WorkerRef worker;
  std::variant<Spawn, WatchAccepts, CheckLibrary, Admit, RunProbe, ReadNotifications, MeasureMemory, Diagnose,
               WindDown, ShareClients, Drain, Stop, Kill, SendSignal, Sweep>
      what;
};

struct CountAnswers {  // Answered and Unanswered, for the service's workers, for as long as it is on
  std::string service;
  bool on = false;
};
struct LoadConfig {  // ConfigLoaded
  CommandId id = 0;
};
// Looks up the programs, users and directories, and opens the listeners. Answered by Prepared.
struct Prepare {
  CommandId id = 0;
  std::vector<Generation> generations;
  std::optional<config::Config> config;  // of a reload: its HTTP settings are applied too
  bool dry_run = false;
  std::optional<Outcome> moving;  // a deploy or a rollback, whose link is moved first
};
// Takes back what a failed reload's Prepare did outside the cluster's state.
struct RestoreSettings {
  CommandId id = 0;
};

// It is decided which releases have passed. That may be long before the Finish, which waits for old workers.
struct Conclude {
  CommandId id = 0;
  Outcome outcome;
};
struct Upgrade {  // UpgradeFailed, or nothing
  CommandId id = 0;
};
struct TellWaiting {
  CommandId id = 0;
};
struct Began {  // its steps; until its Finish, what happens to these services concerns its client
  CommandId id = 0;
  std::optional<std::set<std::string>> services;  // unset for all
};
struct Finish {
  CommandId id = 0;
  Outcome outcome;
};
struct EndStartUp {
  std::vector<Failure> failures;
  std::optional<Outcome> failed_reload;  // after adopting the workers
};

}  // namespace action

// Something to tell the operator.
namespace report {

struct Started {
  int generation = 0;
};
struct Ready {};
struct Lost {  // it ended unasked, or was given up on
  Exit exit;
  bool success = false;
};
struct CrashLoop {
  Ending last;
};
struct Stopped {
  Ending how;
};
struct Unhealthy {
  Ending why;
};
struct Hint {
  std::optional<std::string> text;  // unset if it daemonized
};
struct AdmittedEarly {};
struct Unkillable {
  size_t processes = 0;
};
struct RolloutStarted {
  int generation = 0;
  bool back = false;
};
struct RolloutDone {
  int generation = 0;
};
struct RolloutFailed {
  int generation = 0;
  Ending why;
  int previous = 0;  // the generation that takes its place, if it failed on probation
};
struct RolledBack {
  int generation = 0;
};
struct Suspected {
  int generation = 0;
  int previous = 0;
  Ending why;
};
struct Acquitted {
  int generation = 0;
  int previous = 0;
};
struct CannotStart {
  StartError error;
};
struct ServiceEnded {};
struct RunSkipped {
  std::optional<std::string> unready_dependency;  // unset if the last run has not finished
};
struct Signalled {
  int signal = 0;
  int workers = 0;
};
struct ShuttingDown {
  std::optional<int> signal;  // unset for the command
};

}  // namespace report

struct Report {
  WorkerRef worker;  // its id is 0 for a report on the service, and the service empty for one on the cluster
  std::variant<report::Started, report::Ready, report::Lost, report::CrashLoop, report::Stopped,
               report::Unhealthy, report::Hint, report::AdmittedEarly, report::Unkillable,
               report::RolloutStarted, report::RolloutDone, report::RolloutFailed, report::RolledBack,
               report::Suspected, report::Acquitted, report::CannotStart, report::ServiceEnded,
               report::RunSkipped, report::Signalled, report::ShuttingDown, Losses, event::PortInUse,
               event::ClientsQueued, event::KillSent>
      what;
};

using Action = std::variant<action::OnWorker, Report, action::LoadConfig, action::Prepare,
                            action::RestoreSettings, action::CountAnswers, action::Conclude, action::Upgrade,
                            action::TellWaiting, action::Began, action::Finish, action::EndStartUp>;

// Where the parts of the lifecycle put their actions during a step.
struct Outbox {
  WorkerId next_id = 1;
  std::vector<Action> actions;
};

}  // namespace kume::core
