#include "daemon/sockets.h"

#include <sys/inotify.h>

#include <algorithm>

namespace kume::daemon {

using namespace std::chrono_literals;
using Repair = os::Listener::Repair;

// Nothing tells us that a worker has shrunk the backlog or changed the mode.
constexpr auto kPatrol = 2s;

Sockets::Sockets(Context& context, std::function<void(const Address&)> rebound)
    : context_(context), rebound_(std::move(rebound)), patrol_(context.loop, [this] { repair_all(); }) {}

void Sockets::adopt(os::Listener listener) {
  auto& socket = sockets_[listener.options().address.text()];
  if (socket) return;
  socket = std::make_shared<Socket>(std::move(listener));
  keep(*socket);
}

Result<std::shared_ptr<Socket>> Sockets::acquire(const os::ListenerOptions& options,
                                                 const std::string& service) {
  if (find(options.address) == nullptr) {
    auto opened = os::Listener::open(options);
    if (!opened && opened.error().code == EADDRINUSE && await_closed()) opened = os::Listener::open(options);
    if (!opened && opened.error().code == EADDRINUSE && !options.address.is_unix()) {
      std::vector<int> siblings;
      for (const auto& [text, socket] : sockets_) {
        if (socket->listener.options().address.port == options.address.port)
          siblings.push_back(socket->listener.fd());
      }
      if (!siblings.empty()) opened = os::Listener::open(options, siblings);
    }
    adopt(KUME_TRY(std::move(opened)));
  }
  const auto& socket = sockets_.at(options.address.text());
  socket->service = service;
  return socket;
}

void Sockets::set_options(Socket& socket, os::ListenerOptions options) {
  options.inherited = socket.listener.options().inherited;
  options.v6_only = socket.listener.options().v6_only;
  if (options == socket.listener.options()) return;
  socket.listener.set_options(options);
  save(context_.keeper, socket.listener);
  repair(socket);
}

Socket* Sockets::find(const Address& address) const {
  const auto found = sockets_.find(address.text());
  return found == sockets_.end() ? nullptr : found->second.get();
}

void Sockets::close_unused() {
  std::erase_if(sockets_, [&](const auto& entry) {
    Socket& socket = *entry.second;
    if (entry.second.use_count() > 1 || socket.listener.options().inherited) return false;
    forget(context_.keeper, socket.listener);
    socket.listener.withdraw(socket.lent);
    closed_some_ = true;
    return true;
  });
}

void Sockets::watch(Socket& socket) {
  socket.hangup.emplace(context_.loop, socket.listener.fd(), EPOLLRDHUP | EPOLLET,
                        [this, &socket](uint32_t) { repair(socket); });
}

// Gives it to the keeper, and watches for its being shut down or unlinked.
void Sockets::keep(Socket& socket) {
  save(context_.keeper, socket.listener);
  watch(socket);
  if (!patrol_.armed()) patrol_.after(kPatrol);
  if (socket.listener.directory() < 0) return;

  if (!inotify_) inotify_.reset(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  if (inotify_ && !inotify_watch_) {
    inotify_watch_.emplace(context_.loop, inotify_.get(), EPOLLIN, [this](uint32_t) {
      char events[4096];
      if (::read(inotify_.get(), events, sizeof events) > 0) patrol_.after(0s);
    });
  }
  // The file itself, which reports each change to its number of names, and not its busy directory.
  const std::string node = fmt::format("/proc/self/fd/{}", socket.listener.fds().back());
  ::inotify_add_watch(inotify_.get(), node.c_str(), IN_ATTRIB | IN_MOVE_SELF);
}

void Sockets::repair(Socket& socket) {
  // A rebound listener closes its old fd, which must have left epoll and the keeper's queue by then.
  const bool may_rebind = socket.listener.directory() >= 0;
  if (may_rebind) socket.hangup.reset();
  if (may_rebind) context_.keeper.flush();
  const auto done = socket.listener.repair();
  const Address& address = socket.listener.options().address;
  const std::string fault = done ? "" : done.error().message;
  if (!fault.empty() && fault != socket.fault)
    context_.journal.write(logs::Level::error, logs::EventKind::listener, socket.service, fault);
  socket.fault = fault;

  if (done && *done == Repair::rebound) {
    keep(socket);
    rebound_(address);
  } else if (may_rebind && done) {
    watch(socket);
  }
  if (!done || *done == Repair::none) return;
  const char* harm = *done == Repair::revived    ? "was shut down"
                     : *done == Repair::relinked ? "was unlinked"
                                                 : "was destroyed";
  context_.journal.write(logs::Level::warning, logs::EventKind::listener, socket.service,
                         fmt::format("{} {}, and has been restored", address.text(), harm));
}

void Sockets::repair_all() {
  for (const auto& [text, socket] : sockets_) {
    if (socket.use_count() > 1) repair(*socket);
  }
  if (!sockets_.empty()) patrol_.after(kPatrol);
}

Result<std::vector<os::ListenerOptions>> listener_options(const Release& release,
                                                          const std::vector<config::Listen>& all) {
  std::vector<os::ListenerOptions> list;
  for (const config::Listen& listen : release.spec.process.listen) {
    os::ListenerOptions& options = list.emplace_back(os::ListenerOptions{.address = listen.address,
                                                                         .backlog = listen.backlog,
                                                                         .mode = listen.mode.value_or(0660),
                                                                         .uid = release.uid(),
                                                                         .gid = release.gid()});
    // [::] takes IPv4 as well, unless the configuration gives that port an IPv4 listener of its own.
    options.v6_only =
        listen.address.host == "::" && std::ranges::any_of(all, [&](const config::Listen& other) {
          return other.address.port == listen.address.port &&
                 other.address.host.find(':') == std::string::npos;
        });
    if (listen.owner.empty()) continue;
    const size_t colon = std::min(listen.owner.find(':'), listen.owner.size());
    const auto owner = os::find_account(listen.owner.substr(0, colon),
                                        listen.owner.substr(std::min(colon + 1, listen.owner.size())));
    if (!owner)
      return error("{}: the owner of {}: {}", release.spec.name, listen.address.text(),
                   owner.error().message);
    if (colon > 0) options.uid = owner->uid;
    options.gid = owner->gid;
  }
  return list;
}

}  // namespace kume::daemon
