#include "proxy/admin_call.h"

#include <sys/socket.h>

#include "os/unix_socket.h"

namespace kume::proxy {

constexpr auto kTimeout = std::chrono::seconds(5);

AdminCall::AdminCall(EventLoop& loop, const std::string& socket, std::string request, Done done)
    : request_(std::move(request) + "\n"),
      done_(std::move(done)),
      failure_{"it has not answered for 5s", ETIMEDOUT},
      timer_(loop, [this] { finish(failure_); }) {
  Result<Fd> connected = os::connect_unix(socket);
  timer_.after(connected ? Duration(kTimeout) : Duration());
  if (!connected) {
    failure_ = connected.error();
    return;
  }
  socket_ = *std::move(connected);
  watch_.emplace(loop, socket_.get(), EPOLLIN | EPOLLOUT, [this](uint32_t) { transfer(); });
}

void AdminCall::transfer() {
  if (!request_.empty()) {
    const ssize_t sent = ::send(socket_.get(), request_.data(), request_.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) return finish(errno_error("cannot send it a command"));
    if (sent > 0) request_.erase(0, sent);
    if (request_.empty()) watch_->change(EPOLLIN);
  }
  char buffer[65536];
  const ssize_t size = ::recv(socket_.get(), buffer, sizeof buffer, 0);
  if (size > 0) answer_.append(buffer, size);
  if (size == 0) return finish(std::move(answer_));
  if (size < 0 && errno != EAGAIN) finish(errno_error("cannot read its answer"));
}

void AdminCall::finish(Result<std::string> answer) {
  watch_.reset();
  timer_.cancel();
  std::exchange(done_, nullptr)(std::move(answer));
}

}  // namespace kume::proxy
