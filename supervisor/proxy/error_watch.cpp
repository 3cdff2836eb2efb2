#include "proxy/error_watch.h"

#include "config/text.h"
#include "os/unix_socket.h"
#include "proxy/names.h"

namespace kume::proxy {

using namespace std::chrono_literals;

constexpr Duration kBetweenReads = 1ms;  // so that a flood of errors does not wake the supervisor for each
constexpr Duration kBetweenConnects = 20ms;  // HAProxy closes the connection after 10 s of silence

ErrorWatch::ErrorWatch(EventLoop& loop, std::string socket, OnError on_error)
    : loop_(loop),
      path_(std::move(socket)),
      on_error_(std::move(on_error)),
      timer_(loop, [this] { resume(); }) {
  resume();
}

void ErrorWatch::resume() {
  if (!socket_) {
    const std::string request = fmt::format("show events {} -w -n\n", kErrorRing);
    Result<Fd> connected = os::connect_unix(path_);
    if (!connected || ::send(connected->get(), request.data(), request.size(), MSG_NOSIGNAL) < 0)
      return connect_later();
    socket_ = *std::move(connected);
  }
  watch_.emplace(loop_, socket_.get(), EPOLLIN, [this](uint32_t) { read(); });
}

// A line reads `[debug] error: type=str <web.http>`.
void ErrorWatch::read() {
  char buffer[16384];
  const ssize_t size = ::recv(socket_.get(), buffer, sizeof buffer, 0);
  if (size < 0 && errno == EAGAIN) return;
  watch_.reset();
  if (size <= 0) return connect_later();
  timer_.after(kBetweenReads);
  const size_t whole = unread_.append(buffer, size).rfind('\n') + 1;
  for (const std::string_view line : config::split(std::string_view(unread_).substr(0, whole), '\n')) {
    if (!line.ends_with('>')) continue;
    const std::string_view backend = line.substr(line.rfind('<') + 1);
    on_error_(std::string(backend.substr(0, backend.find('.'))));
  }
  unread_.erase(0, whole);
}

void ErrorWatch::connect_later() {
  socket_.reset();
  unread_.clear();
  timer_.after(kBetweenConnects);
}

}  // namespace kume::proxy
