#pragma once

#include <set>

#include "core/command.h"
#include "core/state.h"

// Everything that the lifecycle can be told. It is told the time with each batch.
namespace kume::core {

enum class ProbePurpose { readiness, health };

// What was open on a worker when it ended.
struct Losses {
  int requests = 0;  // connections whose client awaited an answer, or the rest of one
  int streams = 0;   // those that may have been in use: upgraded, encrypted, or not understood
  int idle = 0;
};

namespace event {

// About one worker. An event about a worker that has moved on is ignored.
struct Started {
  bool observed = false;  // `Accepting` will follow if it takes connections in a way that can be seen
  bool adopted = false;   // a previous supervisor started it
};
struct NeverSpawned {};  // the previous supervisor died before it had carried out the Spawn
struct SaidReady {};
struct Accepting {
  bool unseen = false;  // without the preloaded library, so that nothing can keep users from it
};
struct LibraryChecked {
  bool loaded = false;
};
struct ProbeEnded {
  enum class Verdict { passed, failed, unknown };
  ProbePurpose purpose = ProbePurpose::readiness;
  Verdict verdict = Verdict::unknown;
  std::string reason;
  int status = 0;  // of an HTTP answer that failed it
};
struct ProbeBlocked {};  // its probe waits on the shared listener, from which it may not accept yet
struct AskedForTime {
  Duration more{};
};
struct FedWatchdog {};
struct TriggeredWatchdog {};
struct NotificationsRead {};
struct MemoryMeasured {
  uint64_t bytes = 0;
};
// Its final HTTP answers to clients since the last such event, while CountAnswers is on. Never sent for none.
struct Answered {
  uint32_t answers = 0;
  uint32_t errors = 0;   // how many of those were 5xx
  bool earlier = false;  // these are all that it gave before CountAnswers was turned on
};
// Its HTTP requests whose answers have not begun. While CountAnswers is on, it is sent often unless it has no
// news and nothing waits.
struct Unanswered {
  int64_t added = 0;     // to those that wait or have ended with no answer; negative as answers come
  uint32_t waiting = 0;  // now
  uint32_t queued = 0;   // the service's connections that no worker has accepted
  bool earlier = false;  // as in Answered
  Duration slowest{};    // the longest that any answer of the service has taken
};
struct PortInUse {  // by the worker that it replaces
  uint16_t port = 0;
};
struct ListenerRebound {};
struct FoundUnhealthy {  // by a sensor that needs no policy
  Ending why;
};
struct WoundDown {};
struct Drained {};
struct ClientsQueued {
  Duration waited{};
};
struct KillSent {
  std::string processes;  // their names and pids, for people
  bool forced = false;
  bool only_descendants = false;
};
struct Ended {
  Ending how;
  bool left_descendants = false;  // needed only where `may_have_daemonized`
};
struct Diagnosed {
  std::string hint;
  bool never_accepted = false;
};
struct LastLines {
  std::vector<std::string> lines;
};
struct Swept {
  Losses losses;
  size_t survivors = 0;  // processes that could not be killed
};

struct OfWorker {
  WorkerRef worker;
  std::variant<Started, NeverSpawned, SaidReady, Accepting, LibraryChecked, ProbeEnded, ProbeBlocked,
               AskedForTime, FedWatchdog, TriggeredWatchdog, NotificationsRead, MemoryMeasured, PortInUse,
               ListenerRebound, FoundUnhealthy, WoundDown, Drained, ClientsQueued, KillSent, Ended, Diagnosed,
               LastLines, Swept, Answered, Unanswered>
      what;
};

// One of these two comes first.
struct Booted {
  config::Config config;
  std::set<std::string> prepared;  // the services whose generation 1 exists already
};
struct Resumed {
  enum class After { crash, upgrade, shutdown_command };
  After after = After::crash;
  CommandId reload = 0;  // the id for the reload that follows a crash
};

struct Commanded {
  CommandId id = 0;
  Command command;
  std::optional<Move> move;  // of a deploy or a rollback
};
struct Terminated {  // the supervisor got SIGTERM, SIGINT or SIGQUIT
  int signal = 0;
};
struct ScheduleDue {
  std::string service;
};

// Answers to the actions of similar name.
struct ConfigLoaded {
  CommandId id = 0;
  Result<config::Config> config;
  std::set<std::string> outdated;  // services whose workers would now get another program or environment
};
struct Prepared {
  struct Refusal {
    std::string service;  // empty for the supervisor's own settings
    StartError error;
    bool bad_config = false;
  };
  CommandId id = 0;
  std::vector<Generation> generations;  // an incomplete spec has been loaded again
  std::optional<Refusal> refusal;
};
struct UpgradeFailed {
  CommandId id = 0;
  std::string reason;
  bool clients_dismissed = false;  // so the commands that waited must not run
};

}  // namespace event

using Event =
    std::variant<event::OfWorker, event::Booted, event::Resumed, event::Commanded, event::Terminated,
                 event::ScheduleDue, event::ConfigLoaded, event::Prepared, event::UpgradeFailed>;

}  // namespace kume::core
