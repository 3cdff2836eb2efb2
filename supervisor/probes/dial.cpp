#include "probes/dial.h"

#include <poll.h>

#include <algorithm>
#include <atomic>
#include <tuple>

#include "preload/knock.h"

namespace kume::probes {
namespace {

// Returns whether `fd` is ready, and whether `cancel` is.
std::pair<bool, bool> poll_both(int fd, short events, int cancel, TimePoint deadline) {
  pollfd both[] = {{.fd = fd, .events = events}, {.fd = cancel, .events = POLLIN}};
  const std::chrono::nanoseconds left = std::max(deadline - Clock::now(), Duration::zero());
  const timespec timeout{left.count() / 1'000'000'000, left.count() % 1'000'000'000};
  if (::ppoll(both, 2, &timeout, nullptr) < 0 && errno == EINTR)
    return poll_both(fd, events, cancel, deadline);
  return {both[0].revents != 0, both[1].revents != 0};
}

}  // namespace

bool Waiter::wait(int fd, short events, TimePoint deadline) const {
  const auto [ready, cancelled] = poll_both(fd, events, cancel_, deadline);
  return ready && !cancelled;
}

bool Waiter::sleep(Duration duration) const {
  return !poll_both(-1, 0, cancel_, Clock::now() + duration).second;
}

Result<Address> parse_target(std::string_view text) {
  Result<Address> address = parse_address(text);
  if (address && socket_address(*address)) return address;
  return error("the target is not an address, or its host cannot be resolved");
}

Result<Fd> start_connecting(const SocketAddress& address, Caller caller) {
  Fd socket(::socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (caller == Caller::knock) {
    static std::atomic<uint32_t> count;
    SocketAddress source;
    source.size = preload::knock_source(address.family(), ::getpid(), ++count, source.storage);
    if (source.size > 0) std::ignore = ::bind(socket.get(), source.get(), source.size);
  }
  if (!socket || (::connect(socket.get(), address.get(), address.size) != 0 && errno != EINPROGRESS)) {
    return errno_error("cannot connect");
  }
  return socket;
}

Result<Fd> connect_to(const SocketAddress& address, const Waiter& waiter, TimePoint deadline) {
  using namespace std::chrono_literals;
  Result<Fd> socket = start_connecting(address);
  // A Unix listener whose queue is full refuses at once, where a TCP one lets us wait.
  while (!socket && socket.error().code == EAGAIN && Clock::now() < deadline && waiter.sleep(10ms)) {
    socket = start_connecting(address);
  }
  if (!socket) return socket;
  if (!waiter.wait(socket->get(), POLLOUT, deadline)) return Error{"cannot connect in time", ETIMEDOUT};
  KUME_TRY(connection_state(socket->get()));
  return socket;
}

Result<> connection_state(int socket) {
  int code = 0;
  socklen_t size = sizeof code;
  ::getsockopt(socket, SOL_SOCKET, SO_ERROR, &code, &size);
  if (code == 0) return {};
  errno = code;
  return errno_error("cannot connect");
}

bool is_shortage(const Error& failure) {
  return failure.code == EMFILE || failure.code == ENFILE || failure.code == ENOMEM ||
         failure.code == ENOBUFS;
}

Result<> send_all(int socket, std::string_view bytes, const Waiter& waiter, TimePoint deadline) {
  while (!bytes.empty()) {
    if (!waiter.wait(socket, POLLOUT, deadline)) return Error{"cannot send the request in time", ETIMEDOUT};
    const ssize_t put = ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (put < 0 && errno != EAGAIN) return errno_error("cannot send the request");
    bytes.remove_prefix(std::max<ssize_t>(put, 0));
  }
  return {};
}

}  // namespace kume::probes
