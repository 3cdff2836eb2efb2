#include <fcntl.h>

#include "daemon/worker.h"
#include "os/unix_socket.h"

namespace kume::daemon {

Result<> Worker::launch(const OpenRelease& open, bool original) {
  record_.peer = KUME_TRY(peers_.reserve(record_.uid));
  os::Pipe out = KUME_TRY(os::output_pipe());
  os::Pipe err = KUME_TRY(os::output_pipe());
  os::NotifySocket notify = KUME_TRY(os::open_notify_socket());
  os::SpawnRequest request = KUME_TRY(prepare(open, notify.name, original));
  request.fds[STDOUT_FILENO] = out.write.get();
  request.fds[STDERR_FILENO] = err.write.get();
  // So that it can open /dev/stdout by name.
  if (release_->account) {
    for (const Fd* end : {&out.write, &err.write})
      std::ignore = ::fchown(end->get(), release_->uid(), release_->gid());
  }
  Fd their_channel;
  if (release_->spec.process.ready == config::Ready::node_ipc) {
    std::tie(channel_, their_channel) = KUME_TRY(os::stream_pair());
    request.fds.push_back(their_channel.get());
    record_.has_channel = true;
  }
  entry_ = KUME_TRY(context().ledger.book(record_.id));
  request.pid_record = &entry_->pid;
  request.tag = record_.tag;
  out_ = std::move(out.read);
  err_ = std::move(err.read);
  notify_ = std::move(notify.fd);

  // The keeper has its pipes before the process exists, and the ledger its pid from that moment.
  save_record(true);
  context().keeper.commit();
  record_.pid = KUME_TRY(context().spawner.spawn(request));
  running_ = true;
  peers_.set_pid(*record_.peer, record_.pid);
  save_record(false);
  listen();
  watch();
  return {};
}

Result<os::SpawnRequest> Worker::prepare(const OpenRelease& open, const std::string& notify_name,
                                         bool original) {
  const config::Process& process = release_->spec.process;
  const Invocation invocation(*release_, context().surroundings, record_.slot, record_.peer);
  config::Environment environment = KUME_TRY(invocation.environment());
  environment["NOTIFY_SOCKET"] = notify_name;
  if (process.watchdog)
    environment["WATCHDOG_USEC"] = std::to_string(*process.watchdog / std::chrono::microseconds(1));

  std::vector<int> fds{-1, -1, -1};
  const bool activation = !open.sockets.empty() && process.pass != config::Pass::standard_input;
  if (activation) {
    std::string names;
    for (const config::Listen& listen : process.listen) names += (names.empty() ? "" : ":") + listen.name;
    for (const auto& socket : open.sockets) fds.push_back(socket->listener.fd());
    environment["LISTEN_FDS"] = std::to_string(open.sockets.size());
    environment["LISTEN_FDNAMES"] = names;
  } else if (!open.sockets.empty()) {
    fds[STDIN_FILENO] = open.sockets[0]->listener.fd();
  }
  if (process.ready == config::Ready::node_ipc) environment["NODE_CHANNEL_FD"] = std::to_string(fds.size());
  if (!open.sockets.empty() && process.pass != config::Pass::activation) {
    if (tools_.preload.empty()) {
      tools_.preload = KUME_TRY(
          lending::library_path(context().surroundings.host.bin_dir, context().surroundings.site.dir));
    }
    lease_ = KUME_TRY(lending::Lease::create(offers()));
    lease_->prepare(environment, tools_.preload);
    record_.has_lease = true;
  }

  os::SpawnRequest request = KUME_TRY(invocation.request(process.command, std::move(environment), original));
  request.fds = std::move(fds);
  request.listen_pid = activation;
  return request;
}

void Worker::adopt(std::vector<Fd> fds, os::Ledger::Entry* entry, std::function<void()> ended) {
  fds.resize(5);
  out_ = std::move(fds[0]);
  err_ = std::move(fds[1]);
  notify_ = std::move(fds[2]);
  if (record_.has_channel) channel_ = std::move(fds[record_.has_lease ? 4 : 3]);
  if (record_.has_lease) {
    if (auto lease = lending::Lease::adopt(std::move(fds[3]))) lease_ = *std::move(lease);
    record_.has_lease = lease_ != nullptr;
  }
  if (record_.peer) peers_.claim(*record_.peer);
  entry_ = entry;
  if (entry != nullptr) {
    record_.pid = entry->pid;
    handle_ = context().ledger.find_process(*entry);
  }
  if (out_) save_record(true);
  running_ = static_cast<bool>(handle_);
  if (record_.peer) running_ ? peers_.set_pid(*record_.peer, record_.pid) : peers_.clear(*record_.peer);
  if (!running_) return;
  handle_watch_.emplace(context().loop, handle_.get(), EPOLLIN,
                        [ended = std::move(ended)](uint32_t) { ended(); });
  listen();
}

void Worker::save_record(bool with_fds) {
  std::vector<int> fds;
  if (with_fds) fds = {out_.get(), err_.get(), notify_.get()};
  if (with_fds && lease_) fds.push_back(lease_->fd());
  if (with_fds && channel_) fds.push_back(channel_.get());
  context().keeper.put(keeper::process_key(record_.id), keeper::encode(record_), std::move(fds));
}

std::vector<lending::Offer> Worker::offers() const {
  std::vector<lending::Offer> list;
  for (const config::Listen& listen : release_->spec.process.listen) {
    const Socket* socket = tools_.sockets.find(listen.address);
    list.push_back({socket != nullptr ? socket->listener.fd() : -1, listen.address, listen.http});
  }
  return list;
}

}  // namespace kume::daemon
