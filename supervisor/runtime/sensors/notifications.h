#pragma once

#include "os/message_reader.h"
#include "os/notify_socket.h"
#include "runtime/event_queue.h"
#include "runtime/process/worker_processes.h"

namespace kume::runtime {

// Turns what workers send on their notification sockets, and on Node's IPC channel, into events.
class Notifications {
 public:
  using LibraryHandler =
      std::function<void(const WorkerProcess&, std::string_view text, std::span<const Fd>)>;

  Notifications(EventLoop& loop, BlockingPool& pool, const os::RuntimeDir& runtime_dir, keeper::Link& keeper,
                EventQueue& events, LibraryHandler on_library_message);

  // Binds ahead the socket of the worker that will have this id.
  void make_spare(core::WorkerId id);
  void restore_spare();
  // Both give the name of the socket for the preloaded library. It is abstract, so that no chroot hides it.
  Result<std::string> open(const WorkerProcess& worker, bool with_library);
  std::string adopt(const WorkerProcess& worker, keeper::Records& saved);
  // Tells the program where to send. `child_ends` must stay open until it has been spawned.
  Result<> connect(const WorkerProcess& worker, os::SpawnRequest& request, std::vector<Fd>& child_ends);
  // Begins to read, once the worker's Started has been emitted.
  void watch(const WorkerProcess& worker);
  void read_now(core::WorkerId id);
  // Binds a new socket to the worker's path if that has been deleted.
  Result<> restore_socket(const WorkerProcess& worker);
  void forget(core::WorkerId id);

 private:
  struct Entry {
    std::map<std::string, os::MessageReader> readers;  // by the saved fd's name
    std::string address;                               // for NOTIFY_SOCKET
    bool said_ready = false;
    std::string channel_text = "\n";  // the end of what it has sent
  };

  os::MessageReader& add_reader(const WorkerProcess& worker, const std::string& name, Fd socket);
  void on_notification(const WorkerProcess& worker, std::string_view text, const os::Received& received);
  void on_channel_text(const WorkerProcess& worker, std::string_view text);
  void drop_spare();
  void on_ready(const WorkerProcess& worker);
  void save(core::WorkerId id, bool with_fds);

  EventLoop& loop_;
  BlockingPool& pool_;
  const os::RuntimeDir& runtime_dir_;
  keeper::Link& keeper_;
  EventQueue& events_;
  LibraryHandler on_library_message_;
  std::map<core::WorkerId, Entry> entries_;
  std::optional<std::pair<core::WorkerId, os::NotifySocket>> spare_;
};

}  // namespace kume::runtime
