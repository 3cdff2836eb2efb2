#include "runtime/traffic/listeners.h"

#include <sys/inotify.h>

#include <algorithm>

#include "runtime/state/saved.h"

namespace kume::runtime {
namespace {

using namespace std::chrono_literals;
using Repair = os::Listener::Repair;

// Nothing tells us that a worker has shrunk the backlog or changed the mode.
constexpr auto kPatrol = 2s;
constexpr auto kLongestSettling = 2s;

std::string pool_key(const os::Listener& listener) { return "listener/" + listener.options().address.text(); }

}  // namespace

Listeners::Listeners(EventLoop& loop, BlockingPool& pool, keeper::Link& keeper, EventLog& log,
                     std::function<void(const Address&)> rebound)
    : loop_(loop), pool_(pool), keeper_(keeper), log_(log), rebound_(std::move(rebound)) {}

std::shared_ptr<Socket> Listeners::find(const Address& address) const {
  const auto found = sockets_.find(address.text());
  return found == sockets_.end() ? nullptr : found->second;
}

bool Listeners::has_queue(const std::vector<config::Listen>& listen) const {
  return std::ranges::any_of(listen, [this](const config::Listen& each) {
    const auto socket = find(each.address);
    return socket && socket->listener.queued() > 0;
  });
}

void Listeners::adopt(os::Listener listener) {
  auto& socket = sockets_[listener.options().address.text()];
  if (socket) return;
  socket = std::make_shared<Socket>(std::move(listener));
  keep(*socket);
}

Result<std::shared_ptr<Socket>> Listeners::acquire(const os::ListenerOptions& options,
                                                   const std::string& service) {
  if (!find(options.address)) {
    if (options.address.is_unix())
      return error("{} is not open; stop and start the service", options.address.text());
    auto opened = os::Listener::open(options);
    if (!opened && opened.error().code == EADDRINUSE) {
      std::vector<int> siblings;
      for (const auto& [text, socket] : sockets_) {
        if (socket->listener.options().address.port == options.address.port)
          siblings.push_back(socket->listener.fd());
      }
      if (!siblings.empty()) opened = os::Listener::open(options, siblings);
    }
    adopt(KUME_TRY(std::move(opened)));
  }
  const auto socket = find(options.address);
  socket->service = service;
  return socket;
}

void Listeners::set_options(Socket& socket, os::ListenerOptions options) {
  options.inherited = socket.listener.options().inherited;
  options.v6_only = socket.listener.options().v6_only;
  if (options == socket.listener.options()) return;
  socket.listener.set_options(options);
  save(keeper_, socket.listener);
  repair(socket);
  pool_.post(pool_key(socket.listener), [] {}, begin_change());
}

void Listeners::close_unused() {
  const size_t closed = std::erase_if(sockets_, [&](const auto& entry) {
    const os::Listener& listener = entry.second->listener;
    if (entry.second.use_count() > 1 || listener.options().inherited) return false;
    forget(keeper_, listener);
    if (entry.second->lent) listener.refuse();
    if (listener.node() >= 0)
      pool_.post(pool_key(listener), [listener] { listener.remove_path(); }, begin_change());
    return true;
  });
  if (closed > 0) keeper_.sync([done = begin_change()](bool) { done(); });  // it holds a copy of each
}

void Listeners::remove_paths() const {
  for (const auto& [text, socket] : sockets_) socket->listener.remove_path();
}

// Gives the function to call when the change is complete.
std::function<void()> Listeners::begin_change() {
  if (unsettled_.empty()) settle_timer_.after(kLongestSettling);
  unsettled_.insert(++last_change_);
  return [this, change = last_change_] {
    if (unsettled_.erase(change) > 0 && unsettled_.empty()) notify_settled();
  };
}

void Listeners::when_settled(std::function<void()> done) {
  is_settling() ? on_settled_.push_back(std::move(done)) : done();
}

void Listeners::notify_settled() {
  unsettled_.clear();
  settle_timer_.cancel();
  for (const auto& done : std::exchange(on_settled_, {})) done();
}

// Gives it to the keeper, and watches for its being shut down or unlinked.
void Listeners::keep(Socket& socket) {
  save(keeper_, socket.listener);
  socket.hangup.emplace(loop_, socket.listener.fd(), EPOLLRDHUP | EPOLLET,
                        [this, &socket](uint32_t) { repair(socket); });
  if (!patrol_.armed()) patrol_.after(kPatrol);
  if (socket.listener.node() < 0) return;

  if (!inotify_ || !*inotify_) inotify_ = std::make_shared<Fd>(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  if (*inotify_ && !inotify_watch_) {
    inotify_watch_.emplace(loop_, inotify_->get(), EPOLLIN, [this](uint32_t) {
      char events[4096];
      if (::read(inotify_->get(), events, sizeof events) > 0) patrol_.after(0s);
    });
  }
  // The file itself, which reports each change to its number of names, and not its busy directory.
  pool_.post(pool_key(socket.listener), [inotify = inotify_, listener = socket.listener] {
    const std::string node = fmt::format("/proc/self/fd/{}", listener.node());
    ::inotify_add_watch(inotify->get(), node.c_str(), IN_ATTRIB | IN_MOVE_SELF);
  });
}

void Listeners::repair(Socket& socket) {
  const auto work = [listener = socket.listener] {
    os::Listener copy = listener;
    Result<Repair> done = copy.repair();
    return std::pair(std::move(copy), std::move(done));
  };
  const auto done = [this, &socket](auto result) {
    on_repaired(socket, std::move(result.first), result.second);
  };
  if (socket.listener.node() < 0) return done(work());
  if (!socket.repair) socket.repair = pool_.run(pool_key(socket.listener), work, done);
}

void Listeners::on_repaired(Socket& socket, os::Listener listener, const Result<Repair>& done) {
  socket.repair.reset();
  const os::ListenerOptions options = socket.listener.options();
  const bool outdated = listener.options() != options;
  const std::string fault = done ? "" : done.error().message;
  if (std::exchange(socket.fault, fault) != fault && !done)
    log_.write(logs::Level::error, logs::EventKind::listener, socket.service, fault);

  if (done && *done == Repair::rebound) {
    // The old fd is about to close, and must have left epoll and the keeper's queue by then.
    socket.hangup.reset();
    keeper_.flush();
    socket.listener = std::move(listener);
    socket.listener.set_options(options);
    keep(socket);
    rebound_(options.address);
  }
  if (outdated) repair(socket);
  if (!done || *done == Repair::none) return;
  const char* harm = *done == Repair::revived    ? "was shut down"
                     : *done == Repair::relinked ? "was unlinked"
                                                 : "was destroyed";
  log_.write(logs::Level::warning, logs::EventKind::listener, socket.service,
             fmt::format("{} {}, and has been restored", options.address.text(), harm));
}

void Listeners::repair_all() {
  for (const auto& [text, socket] : sockets_) {
    if (socket.use_count() > 1) repair(*socket);
  }
  if (!sockets_.empty()) patrol_.after(kPatrol);
}

}  // namespace kume::runtime
