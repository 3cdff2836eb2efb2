#include <fcntl.h>

#include "daemon/worker.h"
#include "os/self.h"
#include "os/unix_socket.h"
#include "preloader/activation.h"
#include "preloader/obstacles.h"

namespace kume::daemon {
namespace {

Result<bool> offers_activation(const Release& release, const Invocation& invocation) {
  const config::Process& process = release.spec.process;
  if (process.pass != config::Pass::automatic) return process.pass == config::Pass::activation;
  const auto arguments = KUME_TRY(config::arguments(process.command, invocation.variables()));
  return !preloader::names_a_listener(arguments, process) ||
         !preloader::can_load_library(release.location.file);
}

}  // namespace

Result<> Worker::launch(const OpenRelease& open, bool original) {
  record_.peer = KUME_TRY(peers_.reserve(record_.uid));
  overlapped_ = predecessor() != nullptr;
  const config::Process& process = release_->spec.process;
  const auto open_output = process.tty ? os::output_terminal : os::output_pipe;
  os::Pipe out = KUME_TRY(open_output());
  os::Pipe err = KUME_TRY(open_output());
  os::SpawnRequest request = KUME_TRY(prepare(open, original));
  Fd input;
  if (process.input == config::Input::open && request.fds[STDIN_FILENO] < 0) {
    input = KUME_TRY(os::silent_input());
    request.fds[STDIN_FILENO] = input.get();
  }
  request.fds[STDOUT_FILENO] = out.write.get();
  request.fds[STDERR_FILENO] = err.write.get();
  // So that it can open /dev/stdout by name.
  for (const Fd* end : {&input, &out.write, &err.write}) {
    if (release_->account && *end) std::ignore = ::fchown(end->get(), release_->uid(), release_->gid());
  }
  Fd their_channel;
  if (process.ready == config::Ready::node_ipc) {
    std::tie(channel_, their_channel) = KUME_TRY(os::stream_pair());
    request.fds.push_back(their_channel.get());
    record_.has_channel = true;
  }
  entry_ = KUME_TRY(context().pid_table.book(record_.id));
  request.pid_record = &entry_->pid;
  request.tag = record_.tag;
  out_ = std::move(out.read);
  err_ = std::move(err.read);

  // The keeper has its pipes before the process exists, and the pid table its pid from that moment.
  save_record(true);
  context().keeper.commit_now();
  record_.pid = KUME_TRY(context().spawner.spawn(request));
  running_ = true;
  peers_.set_pid(*record_.peer, record_.pid);
  save_record(false);
  listen();
  listen_to_second_notify();
  watch();
  return {};
}

Result<os::SpawnRequest> Worker::prepare(const OpenRelease& open, bool original) {
  const config::Process& process = release_->spec.process;
  const Invocation invocation(*release_, context().surroundings, record_.slot, record_.peer);
  config::Environment environment = KUME_TRY(invocation.environment());
  os::NotifySocket notify =
      KUME_TRY(os::open_notify_socket(context().surroundings.runtime_dir.notify_socket(record_.id)));
  notify_ = std::move(notify.fd);
  // Python holds back what it prints to a pipe, and loses that when a signal ends it.
  environment.try_emplace("PYTHONUNBUFFERED", "1");
  if (process.tty) environment.try_emplace("TERM", "xterm-256color");
  if (process.watchdog)
    environment["WATCHDOG_USEC"] = std::to_string(*process.watchdog / std::chrono::microseconds(1));

  std::vector<int> fds{-1, -1, -1};
  const bool activation = !open.sockets.empty() && KUME_TRY(offers_activation(*release_, invocation));
  if (activation) {
    std::string names;
    for (const config::Listen& listen : process.listen) names += (names.empty() ? "" : ":") + listen.name;
    for (const auto& socket : open.sockets) fds.push_back(socket->listener.fd());
    environment["LISTEN_FDS"] = std::to_string(open.sockets.size());
    environment["LISTEN_FDNAMES"] = names;
  } else if (!open.sockets.empty() && process.pass == config::Pass::standard_input) {
    fds[STDIN_FILENO] = open.sockets[0]->listener.fd();
  }
  if (process.ready == config::Ready::node_ipc) environment["NODE_CHANNEL_FD"] = std::to_string(fds.size());
  if (!open.sockets.empty() && process.pass != config::Pass::activation) {
    // Under `ready: auto`, to accept is to be ready, so there is nothing to keep users from.
    const bool gated =
        process.ready != config::Ready::automatic && preloader::can_load_library(release_->location.file);
    lease_ =
        KUME_TRY(preloader::Session::create(offers(), gated ? std::optional(record_.uid) : std::nullopt));
    second_notify_ = std::exchange(notify_, KUME_TRY(os::open_notify_socket()).fd);
    record_.has_lease = record_.has_second_notify = true;
    KUME_TRY(lend(environment));
  }
  environment["NOTIFY_SOCKET"] = notify.name;

  os::SpawnRequest request = KUME_TRY(invocation.request(process.command, std::move(environment), original));
  request.fds = std::move(fds);
  request.listen_pid = activation;
  return request;
}

Result<> Worker::lend(config::Environment& environment) {
  if (tools_.preload.empty()) {
    tools_.preload = KUME_TRY(preloader::library_path(context().surroundings.host.bin_dir,
                                                      context().surroundings.runtime_dir.path));
  }
  lease_->prepare(environment, offers(), tools_.preload, os::abstract_name(notify_.get()));
  return {};
}

void Worker::adopt(std::vector<Fd> fds, os::PidTable::Entry* entry, std::function<void()> ended) {
  if (record_.has_second_notify && !fds.empty()) second_notify_ = std::move(fds.back());
  std::vector<Fd> private_listeners;
  for (size_t at = record_.has_channel ? 5 : 4; record_.has_lease && at < fds.size() && fds[at]; ++at)
    private_listeners.push_back(std::move(fds[at]));
  fds.resize(5);
  out_ = std::move(fds[0]);
  err_ = std::move(fds[1]);
  notify_ = std::move(fds[2]);
  if (record_.has_channel) channel_ = std::move(fds[record_.has_lease ? 4 : 3]);
  if (record_.has_lease) {
    if (auto lease = preloader::Session::adopt(std::move(fds[3]), std::move(private_listeners)))
      lease_ = *std::move(lease);
    record_.has_lease = lease_ != nullptr;
  }
  note_lent_sockets();  // the library reports that once, and the previous supervisor got the report
  if (record_.peer) peers_.claim(*record_.peer);
  entry_ = entry;
  if (entry != nullptr) {
    record_.pid = entry->pid;
    handle_ = context().pid_table.find_process(*entry);
  }
  if (out_) save_record(true);
  running_ = static_cast<bool>(handle_);
  if (record_.peer) running_ ? peers_.set_pid(*record_.peer, record_.pid) : peers_.clear(*record_.peer);
  if (!running_) return;
  if (os::is_own_child(record_.pid)) {
    handle_.reset();  // SIGCHLD reports its end, so an upgrade needs no extra fd for each worker
  } else {
    handle_watch_.emplace(context().loop, handle_.get(), EPOLLIN,
                          [ended = std::move(ended)](uint32_t) { ended(); });
  }
  listen();
  listen_to_second_notify();
}

void Worker::listen_to_second_notify() {
  if (!second_notify_) return;
  second_notify_watch_.emplace(context().loop, second_notify_.get(), EPOLLIN, [this](uint32_t) {
    os::read_notifications(second_notify_.get(), record_.pid, record_.uid,
                           [this](const os::Notification& each) { hear(each); });
  });
}

void Worker::save_record(bool with_fds) {
  std::vector<int> fds;
  if (with_fds) fds = {out_.get(), err_.get(), notify_.get()};
  if (with_fds && lease_) fds.push_back(lease_->fd());
  if (with_fds && channel_) fds.push_back(channel_.get());
  if (with_fds && lease_) std::ranges::copy(lease_->private_fds(), std::back_inserter(fds));
  if (with_fds && second_notify_) fds.push_back(second_notify_.get());
  context().keeper.put(keeper::process_key(record_.id), keeper::encode(record_), std::move(fds));
}

std::vector<preloader::Offer> Worker::offers() const {
  std::vector<preloader::Offer> list;
  for (const config::Listen& listen : release_->spec.process.listen) {
    const Socket* socket = tools_.sockets.find(listen.address);
    list.push_back({socket != nullptr ? socket->listener.fd() : -1, listen});
  }
  return list;
}

}  // namespace kume::daemon
