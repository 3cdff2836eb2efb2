#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/event_loop.h"
#include "keeper/channel.h"
#include "keeper/records.h"
#include "os/runtime_dir.h"
#include "os/spawn.h"

namespace kume::keeper {

// What a new supervisor gets from the keeper of a dead one.
struct Inheritance {
  Records records;
  Fd keeper;      // a handle on its process
  Fd connection;  // while this is open, that keeper leaves the notify sockets to us
};

struct BorrowedRecord {
  std::string value;
  os::BorrowedFds fds;
};
using BorrowedRecords = std::map<std::string, BorrowedRecord>;

struct ExecState;

// From the previous program in this process, or else from the keeper. Nothing if no keeper is running.
Result<std::optional<Inheritance>> take_over(const os::RuntimeDir& runtime_dir);

// The supervisor's end. It keeps a keeper running, and its records up to date. It waits for a keeper only
// while that starts, and in `prepare_exec` and `quit`.
class Link {
 public:
  using Lines = std::vector<std::string>;

  // `warn` is told when the keeper has to be replaced.
  Link(EventLoop& loop, os::Spawner& spawner, const os::InstanceLock& instance,
       std::function<void(std::string)> warn);

  // Starts a keeper with the records so far, in place of the inherited one if there is one.
  Result<> start(const Inheritance& inherited = {});
  std::optional<pid_t> pid() const { return pid_; }
  // False if the pid is not the keeper's.
  bool reaped(pid_t pid);
  // For each SIGCHLD. A stopped keeper reads no output, which would block the workers, so it is replaced.
  void kill_if_stopped();

  // The fds are borrowed until the record is erased; with none, it keeps those it has.
  void put(const std::string& key, std::string value, os::BorrowedFds fds = {});
  bool erase(const std::string& key);
  // Sends the changes, which take effect together. What the socket has no room for follows later.
  void commit();
  // Some of that has not left yet, and so would be lost if we died now. A keeper that takes nothing for long
  // is replaced.
  bool has_backlog() const { return channel_ && channel_->has_backlog(); }
  // Sends what is queued, without committing it. After this, the fds of a replaced record may be closed.
  void flush();
  std::map<std::string, std::string> values() const;

  // `done` is called later, in any case: with no lines if the keeper does not answer soon.
  void ask_last_lines(uint32_t id, std::function<void(const Lines&)> done);
  const DroppedLines& dropped() const { return dropped_; }

  // Calls `done` when the keeper has carried out all that was sent before, or does not answer soon.
  void sync(const std::function<void(bool answered)>& done);
  // Has the keeper bind its socket again.
  void ask_to_listen();
  // Gives the keeper a connection from `attach` to serve.
  void pass_attachment(const Fd& connection);

  // Waits until the keeper has everything, and gives what an upgrade passes on. Call it after a `sync` that
  // was answered, so that the wait is short.
  Result<ExecState> prepare_exec();
  // Has the keeper finish the logs and exit.
  void quit();

 private:
  Result<> spawn();
  void send_all();
  bool is_stopped() const;
  void kill();
  void replace();
  void ask(uint32_t id, std::function<void(const std::optional<Lines>&)> done);
  void read_messages();
  bool commit_and_wait();
  bool confirm();
  void disconnect();

  EventLoop& loop_;
  os::Spawner& spawner_;
  const os::InstanceLock& instance_;
  std::function<void(std::string)> warn_;
  BorrowedRecords records_;
  bool uncommitted_ = false;
  std::optional<pid_t> pid_;
  TimePoint spawned_;
  int quick_deaths_ = 0;
  std::optional<Channel> channel_;
  std::optional<Watch> watch_;
  std::multimap<uint32_t, std::function<void(const std::optional<Lines>&)>> questions_;
  DroppedLines dropped_;
  Timer replace_timer_;
  Timer question_timer_;
  Timer stall_timer_;
  Timer exit_timer_;
  // Of the inherited keeper. Each new keeper is given them, as the first may die before it has ended that
  // one.
  Fd predecessor_;
  Fd predecessor_connection_;
};

}  // namespace kume::keeper
