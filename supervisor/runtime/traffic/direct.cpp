#include "runtime/traffic/direct.h"

#include "os/unix_socket.h"
#include "preloader/activation.h"
#include "probes/worker_view.h"

namespace kume::runtime {
namespace {

using namespace std::chrono_literals;
namespace event = core::event;

std::string preload_key(core::WorkerId id) { return fmt::format("preload/{}", id); }
std::string private_name(size_t index) { return fmt::format("private{}", index); }

}  // namespace

DirectTraffic::DirectTraffic(EventLoop& loop, const HostInfo& host, keeper::Link& keeper,
                             const Listeners& listeners, const WorkerProcesses& processes, EventQueue& events)
    : loop_(loop),
      host_(host),
      keeper_(keeper),
      listeners_(listeners),
      processes_(processes),
      events_(events) {}

preloader::Session* DirectTraffic::find(core::WorkerId id) const {
  const auto found = entries_.find(id);
  return found == entries_.end() ? nullptr : found->second.session.get();
}

const preloader::Session* DirectTraffic::session(core::WorkerId id) const { return find(id); }

std::vector<preloader::Offer> DirectTraffic::offers(const Release& release) const {
  std::vector<preloader::Offer> list;
  for (const config::Listen& listen : release.process.listen) {
    const auto socket = listeners_.find(listen.address);
    list.push_back({socket ? socket->listener.fd() : -1, listen});
  }
  return list;
}

std::set<uint64_t> DirectTraffic::held_sockets(const WorkerProcess& worker) const {
  const auto held = probes::WorkerView(worker.record.pid, processes_.tree(worker)).sockets();
  return held ? *held : std::set<uint64_t>();
}

Result<config::Environment> DirectTraffic::library_environment(const WorkerProcess& worker,
                                                               config::Environment base) const {
  if (library_.empty())
    library_ = KUME_TRY(preloader::library_path(host_.host.bin_dir, host_.runtime_dir.path));
  const Entry& entry = entries_.at(worker.ref.id);
  entry.session->prepare(base, offers(*worker.release), library_, entry.library_socket);
  return base;
}

int DirectTraffic::queued(const WorkerProcess& worker) const {
  int count = 0;
  for (const config::Listen& listen : worker.release->process.listen) {
    if (const auto socket = listeners_.find(listen.address)) count += socket->listener.queued();
  }
  return count;
}

void DirectTraffic::restore_library() {
  if (!entries_.empty() || !library_.empty())
    std::ignore = preloader::library_path(host_.host.bin_dir, host_.runtime_dir.path);
}

// For the proxy, in place of a port that could not be bound.
int DirectTraffic::unreachable_listener() {
  if (unreachable_) return unreachable_.get();
  const std::string path = host_.runtime_dir.path + "/unbound.sock";
  if (auto socket = os::listen_unix(path)) unreachable_ = *std::move(socket);
  ::unlink(path.c_str());
  return unreachable_.get();
}

bool DirectTraffic::needs_library(const Release& release) {
  return !release.process.listen.empty() && release.process.pass != config::Pass::activation &&
         release.process.pass != config::Pass::proxy;
}

Result<> DirectTraffic::open(const WorkerProcess& worker, const std::string& library_socket,
                             os::SpawnRequest& request) {
  const Release& release = *worker.release;
  const config::Process& process = release.process;
  if (process.listen.empty() || process.pass == config::Pass::proxy) return {};
  const std::vector<preloader::Offer> offered = offers(release);
  request.listen_pid =
      process.pass == config::Pass::automatic
          ? !release.loads_library || !preloader::names_a_listener(request.arguments, process)
          : process.pass == config::Pass::activation;
  if (request.listen_pid) {
    std::string names;
    for (const preloader::Offer& offer : offered) {
      names += (names.empty() ? "" : ":") + offer.listen.name;
      request.fds.push_back(offer.fd >= 0 ? offer.fd : unreachable_listener());
    }
    request.environment["LISTEN_FDS"] = std::to_string(offered.size());
    request.environment["LISTEN_FDNAMES"] = names;
  }
  if (process.pass == config::Pass::standard_input) request.fds[STDIN_FILENO] = offered[0].fd;
  if (!needs_library(release)) return {};

  // Under `ready: auto`, to accept is to be ready, so there is nothing to keep users from.
  const bool gated = (process.ready != config::Ready::automatic || worker.gated) && release.loads_library;
  auto session =
      KUME_TRY(preloader::Session::create(offered, gated ? std::optional(release.uid()) : std::nullopt));
  entries_[worker.ref.id] = {std::move(session), library_socket};
  save(worker.ref.id);
  request.environment = KUME_TRY(library_environment(worker, std::move(request.environment)));
  return {};
}

void DirectTraffic::adopt(const WorkerProcess& worker, const std::string& library_socket,
                          keeper::Records& saved) {
  const auto record = saved.extract(preload_key(worker.ref.id));
  if (!record) return;
  os::NamedFds& fds = record.mapped().fds;
  std::vector<Fd> private_listeners;
  while (auto each = fds.extract(private_name(private_listeners.size())))
    private_listeners.push_back(std::move(each.mapped()));
  auto session = preloader::Session::adopt(std::move(fds["session"]), std::move(private_listeners));
  if (!session) return;
  (*session)->close_after_answers(false);  // the lifecycle asks again if it still wants that
  const uint16_t port = (*session)->progress().taken_port;
  entries_[worker.ref.id] = {*std::move(session), library_socket, port};
  save(worker.ref.id);
}

void DirectTraffic::save(core::WorkerId id) {
  os::BorrowedFds fds{{"session", find(id)->fd()}};
  for (const int fd : find(id)->private_fds()) fds.emplace(private_name(fds.size() - 1), fd);
  keeper_.put(preload_key(id), "", std::move(fds));
}

void DirectTraffic::on_library_message(const WorkerProcess& worker, std::string_view text,
                                       std::span<const Fd> fds) {
  if (find(worker.ref.id) == nullptr) return;
  find(worker.ref.id)->answer(text, fds, offers(*worker.release));
  note_progress(worker);
}

void DirectTraffic::note_progress(const WorkerProcess& worker) {
  if (find(worker.ref.id) == nullptr) return;
  Entry& entry = entries_.at(worker.ref.id);
  const preloader::Progress progress = entry.session->progress();
  if (progress.waiting) {
    for (const config::Listen& listen : worker.release->process.listen) {
      if (const auto socket = listeners_.find(listen.address)) socket->lent = true;
    }
    events_.push(worker.ref, event::Accepting{});
  }
  // Some programs carry on without a port that they could not bind, as Node does without its inspector.
  const WorkerProcess* old = processes_.find(worker.predecessor);
  if (std::exchange(entry.reported_port, progress.taken_port) != progress.taken_port && old != nullptr &&
      probes::WorkerView(old->record.pid, processes_.tree(*old))
          .listening_ports()
          .contains(progress.taken_port)) {
    events_.push(worker.ref, event::PortInUse{progress.taken_port});
  }
}

void DirectTraffic::admit(const WorkerProcess& worker) {
  preloader::Session* session = find(worker.ref.id);
  if (session == nullptr) return;
  // Its private listeners may be closed now, and must have left the keeper's queue by then.
  if (!session->private_fds().empty()) keeper_.flush();
  if (session->admit(offers(*worker.release))) save(worker.ref.id);
}

void DirectTraffic::poll(core::WorkerId id, Duration interval, std::function<bool()> is_done) {
  polls_.erase(id);
  const auto ask = [this, id, interval, is_done = std::move(is_done)] {
    is_done() ? void(polls_.erase(id)) : polls_.at(id).after(interval);
  };
  // Not at once, so that workers which retire together share one list of sockets.
  polls_.try_emplace(id, loop_, ask).first->second.after(0ms);
}

void DirectTraffic::share_clients(core::WorkerId id, bool on) {
  if (preloader::Session* session = find(id)) session->close_after_answers(on);
}

void DirectTraffic::wind_down(const WorkerProcess& worker) {
  preloader::Session* session = find(worker.ref.id);
  if (session == nullptr || !session->wind_down()) return events_.push(worker.ref, event::WoundDown{});
  poll(worker.ref.id, 20ms, [this, session, &worker] {
    if (session->is_winding_down()) return false;
    events_.push(worker.ref, event::WoundDown{});
    return true;
  });
}

void DirectTraffic::drain(const WorkerProcess& worker, const core::action::Drain& drain,
                          std::shared_ptr<const bool> held) {
  preloader::Session* session = find(worker.ref.id);
  if (session == nullptr && !*held) return events_.push(worker.ref, event::Drained{});
  if (session != nullptr) session->retire(drain.overdue, drain.requests_only);
  poll(worker.ref.id, 5ms, [this, session, &worker, grace = drain.grace, held = std::move(held)] {
    const auto sockets = [&] { return held_sockets(worker); };
    if (*held || (session != nullptr && !session->has_drained(grace, sockets))) return false;
    events_.push(worker.ref, event::Drained{});
    return true;
  });
}

void DirectTraffic::before_stop_signal(const WorkerProcess& worker) {
  polls_.erase(worker.ref.id);
  if (preloader::Session* session = find(worker.ref.id))
    session->note_signal([&] { return held_sockets(worker); });
}

void DirectTraffic::retire(core::WorkerId id) {
  polls_.erase(id);
  if (preloader::Session* session = find(id)) session->retire();
}

core::Losses DirectTraffic::losses(core::WorkerId id, bool succeeded) const {
  const preloader::Losses open = find(id) != nullptr ? find(id)->losses(succeeded) : preloader::Losses{};
  return {open.requests, open.streams, open.idle};
}

void DirectTraffic::forget(core::WorkerId id) {
  keeper_.erase(preload_key(id));
  polls_.erase(id);
  entries_.erase(id);
}

}  // namespace kume::runtime
