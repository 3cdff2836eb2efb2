#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "common/notifier.h"
#include "daemon/hooks.h"
#include "daemon/operations.h"
#include "daemon/schedules.h"
#include "daemon/upgrade.h"
#include "daemon/workers.h"
#include "server/server.h"

namespace kume::daemon {

// The supervising thread. It feeds what happens to the lifecycle, records the result at the keeper, and
// carries out the actions. supervisor_start.cpp gets it going, and supervisor_commands.cpp takes requests.
class Supervisor final : public server::Backend {
 public:
  // `activated` are listeners from systemd.
  Supervisor(Context& context, const os::InstanceLock& claim, const Fd& signals, const CommandLine& command,
             const std::vector<Fd>& activated);
  ~Supervisor() override { close_server(); }

  // One of these two comes first. On an error, whose `code` is the exit status, nothing has been changed.
  Result<> start(const config::Config& config);
  enum class Purpose { recover, upgrade, shut_down };
  Result<> adopt(keeper::Inheritance inheritance, Purpose purpose);

  // Runs until everything has stopped, and gives the exit status. `started` is told when start-up ends.
  using Started = std::function<void(const std::optional<core::Failure>&)>;
  int run(Started started);
  // It has finished a shutdown that the previous supervisor began, and nobody has asked for another.
  bool should_start_afresh() const { return finishing_shutdown_; }

  std::optional<api::Status> snapshot(const server::Scope& scope) override;
  void submit(api::Command command, server::Reply reply) override;

 private:
  void take_signals();
  void reap(pid_t which = -1);
  void settle();
  void save_changes();
  void perform(const std::vector<core::Action>& actions);
  bool advance_start_up();
  void tell_systemd();
  bool has_finished();

  Result<> configure_server(const config::Config& config);
  Result<> open_server(bool with_status);
  void close_server();
  void adopt_activated();
  void retry_boot();

  void obey(api::Command command, server::Reply reply);
  void reload_unasked();
  void send_signal(const api::Command& command, const server::Reply& reply);
  void shut_down(const std::string& why, bool kill);
  void upgrade(const server::Reply& reply, const std::function<void(const std::string&)>& failed);
  std::string become_new_program(const server::Reply& reply, const NewProgram& program);

  Context& context_;
  const os::InstanceLock& claim_;
  const Fd& signals_;
  const CommandLine& command_;
  const std::vector<Fd>& activated_;
  Sockets sockets_;
  Releases releases_;
  Sweeper sweeper_;
  Errands errands_;
  Workers workers_;
  Hooks hooks_;
  Schedules schedules_;
  Planner planner_;
  Operations operations_;
  Notifier systemd_;
  Watch signal_watch_;
  Timer deadline_timer_;
  Timer systemd_timer_;
  Timer boot_timer_{context_.loop, [this] { retry_boot(); }};
  std::set<std::string> changed_;  // since releases were last pruned
  std::set<std::string> retuned_;
  std::optional<core::Plan> start_up_;
  bool reloading_at_start_ = false;
  std::optional<core::Failure> start_up_failure_;
  Started started_;
  std::vector<server::Reply> shutdown_replies_;
  LossReport shutdown_losses_;
  std::optional<TimePoint> give_up_;  // after SIGKILL for all
  bool finishing_shutdown_ = false;
  std::string systemd_status_;
  std::atomic<bool> closing_ = false;
  std::unique_ptr<server::Server> server_;  // last, as its threads use the rest
};

}  // namespace kume::daemon
