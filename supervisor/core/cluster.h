#pragma once

#include "core/boot.h"
#include "core/readiness.h"
#include "core/verdicts.h"

namespace kume::core {

// What belongs to no one service or command.
struct ClusterState {
  config::Config settings;         // as last applied, without its services
  std::optional<int> exit_status;  // set once a shutdown has begun
};

struct SavedService {
  config::Service spec;
  ServiceState state;
  std::vector<Slot> slots;
};

// All that one supervisor's lifecycle hands to the next.
struct SavedCluster {
  ClusterState state;
  std::map<std::string, SavedService> services;
  std::map<CommandId, Operation> operations;
};

// What must be saved before the actions of a step are carried out.
struct Changes {
  bool cluster = false;
  std::map<std::string, ServiceChanges> services;  // removed ones too
  std::map<CommandId, OperationChange> operations;
};

// The whole lifecycle. It makes no system call and reads no clock, and only `step` changes it.
class Cluster {
 public:
  explicit Cluster(WorkerId first_id = 1, SavedCluster saved = {});
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  struct Output {
    std::vector<Action> actions;
    Changes changes;
  };
  // Call it when there are events, and at the `deadline`.
  Output step(std::vector<Event> events, TimePoint now);
  std::optional<TimePoint> deadline() const;

  const Services& services() const { return services_; }
  const Commands& commands() const { return commands_; }
  const config::Config& settings() const { return commands_.settings(); }
  ClusterState state() const { return {settings(), services_.exit_status()}; }
  // Whether a worker of this generation may yet be spawned, so that its listeners must stay open.
  bool may_need(const std::string& service, int generation) const;
  bool is_starting_up() const { return start_up_.has_value(); }
  bool is_shutting_down() const { return services_.exit_status().has_value(); }
  bool was_killed() const { return give_up_at_.has_value(); }
  // The shutdown has left no worker.
  bool has_finished() const;
  // SIGKILL has not ended everything, and nothing else will.
  bool has_given_up() const { return gave_up_; }
  // The shutdown is one that the previous supervisor began, and nobody has asked for another.
  bool should_start_afresh() const { return start_afresh_; }

 private:
  struct StartUp {
    Plan plan;
    std::optional<CommandId> reload;  // it must end first
    std::optional<Outcome> failed_reload;
  };

  void handle(Event& event, TimePoint now);
  void handle(const event::OfWorker& event, TimePoint now);
  void resume(const event::Resumed& resumed, TimePoint now);
  void begin_start_up();
  bool advance_start_up();
  void send_signal(CommandId id, const Command& command);
  void shut_down(std::optional<int> signal, bool force, TimePoint now);

  Outbox outbox_;
  Services services_{outbox_};
  Health health_{services_};
  Readiness readiness_{services_, health_};
  Verdicts verdicts_{services_, outbox_};
  Commands commands_{services_, outbox_};
  Boot boot_{services_, outbox_};
  std::optional<StartUp> start_up_;
  std::optional<TimePoint> give_up_at_;
  bool gave_up_ = false;
  bool start_afresh_ = false;
};

}  // namespace kume::core
