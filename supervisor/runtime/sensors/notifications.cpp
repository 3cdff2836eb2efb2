#include "runtime/sensors/notifications.h"

#include <algorithm>

#include "common/environment.h"

namespace kume::runtime {

using namespace std::chrono_literals;
namespace event = core::event;

constexpr const char* kLibrarySocket = "library";

Notifications::Notifications(EventLoop& loop, BlockingPool& pool, const os::RuntimeDir& runtime_dir,
                             keeper::Link& keeper, EventQueue& events, LibraryHandler on_library_message)
    : loop_(loop),
      pool_(pool),
      runtime_dir_(runtime_dir),
      keeper_(keeper),
      events_(events),
      on_library_message_(std::move(on_library_message)) {}

os::MessageReader& Notifications::add_reader(const WorkerProcess& worker, const std::string& name,
                                             Fd socket) {
  const auto handle = [this, &worker, channel = name == keeper::kChannel](std::string_view text,
                                                                          const os::Received& received) {
    channel ? on_channel_text(worker, text) : on_notification(worker, text, received);
  };
  auto& readers = entries_[worker.ref.id].readers;
  return readers.try_emplace(name, loop_, pool_, std::make_shared<Fd>(std::move(socket)), handle)
      .first->second;
}

void Notifications::make_spare(core::WorkerId id) {
  if (spare_ && spare_->first == id) return;
  drop_spare();
  if (auto socket = os::open_notify_socket(runtime_dir_.notify_socket(id))) spare_ = {id, *std::move(socket)};
}

void Notifications::restore_spare() {
  if (!spare_ || ::access(runtime_dir_.notify_socket(spare_->first).c_str(), F_OK) == 0) return;
  const core::WorkerId id = spare_->first;
  drop_spare();
  make_spare(id);
}

void Notifications::drop_spare() {
  if (!spare_) return;
  os::MessageReader(loop_, pool_, std::make_shared<Fd>(std::move(spare_->second.fd)), {}).close();
  ::unlink(runtime_dir_.notify_socket(std::exchange(spare_, std::nullopt)->first).c_str());
}

Result<std::string> Notifications::open(const WorkerProcess& worker, bool with_library) {
  auto opened = spare_ && spare_->first == worker.ref.id
                    ? std::move(std::exchange(spare_, std::nullopt)->second)
                    : os::open_notify_socket(runtime_dir_.notify_socket(worker.ref.id));
  os::NotifySocket own = KUME_TRY(std::move(opened));
  add_reader(worker, "notify", std::move(own.fd));
  entries_[worker.ref.id].address = std::move(own.name);
  if (!with_library) return std::string();
  os::NotifySocket library = KUME_TRY(os::open_notify_socket());
  add_reader(worker, kLibrarySocket, std::move(library.fd));
  return library.name;
}

Result<> Notifications::connect(const WorkerProcess& worker, os::SpawnRequest& request,
                                std::vector<Fd>& child_ends) {
  const config::Process& process = worker.release->process;
  request.environment["NOTIFY_SOCKET"] = std::exchange(entries_.at(worker.ref.id).address, {});
  if (process.watchdog) request.environment["WATCHDOG_USEC"] = std::to_string(*process.watchdog / 1us);
  if (process.ready == config::Ready::node_ipc) {
    auto [ours, theirs] = KUME_TRY(os::stream_pair());
    add_reader(worker, keeper::kChannel, std::move(ours));
    request.environment["NODE_CHANNEL_FD"] = std::to_string(request.fds.size());
    request.fds.push_back(child_ends.emplace_back(std::move(theirs)).get());
  }
  save(worker.ref.id, true);
  return {};
}

std::string Notifications::adopt(const WorkerProcess& worker, keeper::Records& saved) {
  keeper::Record& record = saved[keeper::notify_key(worker.ref.id)];
  const auto library = record.fds.find(kLibrarySocket);
  std::string name = library != record.fds.end() ? os::abstract_name(library->second.get()) : "";
  entries_[worker.ref.id].said_ready = record.value == keeper::kSaidReady;
  for (auto& [fd_name, socket] : record.fds) add_reader(worker, fd_name, std::move(socket));
  save(worker.ref.id, true);
  return name;
}

void Notifications::watch(const WorkerProcess& worker) {
  Entry& entry = entries_.at(worker.ref.id);
  for (auto& [name, reader] : entry.readers) reader.watch();
  if (entry.said_ready) events_.push(worker.ref, event::SaidReady{});
}

void Notifications::read_now(core::WorkerId id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return;
  for (auto& [name, reader] : found->second.readers) reader.read();
}

// The old socket stays, since a program may be connected to it.
Result<> Notifications::restore_socket(const WorkerProcess& worker) {
  const std::string path = runtime_dir_.notify_socket(worker.ref.id);
  if (!worker.running || worker.child || ::access(path.c_str(), F_OK) == 0) return {};
  auto& readers = entries_.at(worker.ref.id).readers;
  const auto address = readers.contains("notify") ? local_address(readers.at("notify").fd()) : Error{};
  if (!address || address->path != path) return {};  // it was given an abstract name
  os::NotifySocket socket = KUME_TRY(os::open_notify_socket(path));
  const std::string name = "restored";
  keeper_.flush();  // an earlier one of that name is about to close
  if (const auto earlier = readers.extract(name)) earlier.mapped().close();
  add_reader(worker, name, std::move(socket.fd)).watch();
  save(worker.ref.id, true);
  return {};
}

void Notifications::forget(core::WorkerId id) {
  const auto entry = entries_.extract(id);
  if (!entry) return;
  for (auto& [name, reader] : entry.mapped().readers) reader.close();
  keeper_.erase(keeper::notify_key(id));
  ::unlink(runtime_dir_.notify_socket(id).c_str());
}

void Notifications::on_notification(const WorkerProcess& worker, std::string_view text,
                                    const os::Received& received) {
  if (!os::is_from_worker(received, worker.record.pid, worker.record.uid)) return;
  if (text.starts_with("KUME_")) return on_library_message_(worker, text, received.fds);
  const os::Notification notification{text};
  if (const auto more = whole_number(notification.after("EXTEND_TIMEOUT_USEC=").value_or(""))) {
    constexpr std::chrono::microseconds kLongest = 24h * 365;
    events_.push(worker.ref, event::AskedForTime{
                                 1us * static_cast<int64_t>(std::min<uint64_t>(*more, kLongest.count()))});
  }
  if (notification.says("READY=1") && worker.release->process.ready != config::Ready::node_ipc)
    on_ready(worker);
  if (notification.says("WATCHDOG=1")) events_.push(worker.ref, event::FedWatchdog{});
  if (notification.says("WATCHDOG=trigger")) events_.push(worker.ref, event::TriggeredWatchdog{});
}

// Node sends each message as a line of JSON.
void Notifications::on_channel_text(const WorkerProcess& worker, std::string_view text) {
  constexpr std::string_view kReady = "\n\"ready\"\n";
  std::string& seen = entries_.at(worker.ref.id).channel_text;
  if (seen.append(text).find(kReady) != std::string::npos) on_ready(worker);
  seen = seen.substr(seen.size() - std::min(seen.size(), kReady.size()));
}

// A worker says this once, so it is saved before the message leaves the socket.
void Notifications::on_ready(const WorkerProcess& worker) {
  if (std::exchange(entries_.at(worker.ref.id).said_ready, true)) return;
  save(worker.ref.id, false);
  keeper_.commit();
  events_.push(worker.ref, event::SaidReady{});
}

void Notifications::save(core::WorkerId id, bool with_fds) {
  const Entry& entry = entries_.at(id);
  os::BorrowedFds fds;
  for (const auto& [name, reader] : entry.readers) {
    if (with_fds) fds.emplace(name, reader.fd());
  }
  keeper_.put(keeper::notify_key(id), entry.said_ready ? keeper::kSaidReady : "", std::move(fds));
}

}  // namespace kume::runtime
