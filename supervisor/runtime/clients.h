#pragma once

#include <atomic>
#include <map>

#include "common/event_loop.h"
#include "runtime/event_queue.h"
#include "runtime/monitor_process.h"
#include "server/server.h"

namespace kume::runtime {

// The HTTP servers, and the clients that wait for their commands.
class Clients final : public server::Backend {
 public:
  using Snapshot = std::function<api::Status(const server::Scope&)>;
  using Submit = std::function<void(core::CommandId, const Command&)>;
  using Setup = std::function<std::string(const std::string& service, bool with_variables)>;

  // Commands get ids above `last_id`.
  Clients(EventLoop& loop, MonitorProcess& monitor, core::CommandId last_id, Snapshot snapshot, Submit submit)
      : loop_(loop),
        monitor_(monitor),
        last_id_(last_id),
        snapshot_(std::move(snapshot)),
        submit_(std::move(submit)) {}
  ~Clients() override { close(); }

  void set_setup(Setup setup) { setup_ = std::move(setup); }
  Result<> open(const os::RuntimeDir& runtime_dir);
  Result<> configure(const server::Settings& settings);
  const server::Settings& settings() const { return settings_; }
  Result<> rebind_control_socket() { return server_->rebind_control_socket(); }
  // From now on the loop runs no more, so whoever asks for a snapshot is refused.
  void stop_snapshots() { closing_ = true; }
  void close();

  core::CommandId next_id() { return ++last_id_; }
  // Shows it to those that follow the events, and to the clients whose commands touch its service.
  void publish(const logs::Event& event);
  void begin(core::CommandId id, std::optional<std::set<std::string>> services);
  void tell(core::CommandId id, std::string line);
  // For the client alone, as they may quote the file.
  void add_warnings(core::CommandId id, const std::vector<std::string>& warnings);
  // The command has ended, so later events are no longer its own.
  void end(core::CommandId id);
  // Keeps its answer back until a `release`, which may add a line to it, or make it a failure.
  void hold(core::CommandId id);
  void release(core::CommandId id, const std::string& line = "", bool fails = false);
  void answer(core::CommandId id, api::Outcome outcome);
  void answer_all(const api::Outcome& outcome);
  void begin_shutdown() { shutting_down_ = true; }
  // What has been cut or killed since then. Each line has a newline before it.
  std::string shutdown_losses() const { return shutdown_losses_.text(); }

  std::optional<api::Status> snapshot(const server::Scope& scope) override;
  std::optional<std::string> setup(const std::string& service, bool with_variables) override;
  void submit(Command command, server::Reply reply) override;

 private:
  // The events that say what was cut, killed or kept waiting.
  class LossReport {
   public:
    void add(const logs::Event& event);
    std::string text() const;

   private:
    std::string lines_;
    int count_ = 0;
  };

  struct Client {
    server::Reply reply;
    bool running = false;
    std::optional<std::set<std::string>> services;  // unset for all
    std::string warnings;
    LossReport losses;
    int holds = 0;
    bool fails = false;
    std::optional<api::Outcome> outcome;  // while it is held
  };

  // Runs the function on the loop's thread, and waits a while for its result.
  template <class T>
  std::optional<T> ask_loop(std::function<T()> function);

  EventLoop& loop_;
  MonitorProcess& monitor_;
  core::CommandId last_id_;
  Snapshot snapshot_;
  Submit submit_;
  Setup setup_;
  std::map<core::CommandId, Client> clients_;
  bool shutting_down_ = false;
  LossReport shutdown_losses_;
  server::Settings settings_;
  std::atomic<bool> closing_ = false;
  std::unique_ptr<server::Server> server_;
};

}  // namespace kume::runtime
