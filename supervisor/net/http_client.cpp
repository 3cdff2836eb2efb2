#include "net/http_client.h"

#include <poll.h>

#include "os/unix_socket.h"

namespace kume::net {

Result<> HttpClient::connect(int timeout_seconds) {
  const SocketAddress raw = KUME_TRY(socket_address(address_));
  Fd fresh(::socket(raw.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fresh) return errno_error("cannot connect");
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO}) set_timeout(fresh.get(), option, timeout_seconds);
  if (::connect(fresh.get(), raw.get(), raw.size) != 0) return errno_error("cannot connect");
  session_ = tls_ ? tls_->connect(fresh.get(), host_) : nullptr;
  if (tls_ && !session_) return error("cannot set up TLS");
  connection_ = std::move(fresh);
  socket_ = connection_.get();
  reader_.emplace(static_cast<Transport&>(*this), HttpReader::Side::responses);
  return {};
}

Result<HttpHead> HttpClient::send(const HttpRequest& request) {
  std::string text =
      fmt::format("{} {} HTTP/1.1\r\nHost: {}\r\n{}", request.body.empty() ? "GET" : "POST", request.target,
                  !host_.empty()       ? host_
                  : address_.is_unix() ? "localhost"
                                       : address_.text(),
                  request.headers);
  if (!request.keep_alive) text += "Connection: close\r\n";
  if (!request.body.empty()) text += fmt::format("Content-Length: {}\r\n", request.body.size());
  // A server may answer and close before it has read the whole request, so a failed write is not the end.
  if (!write(text.append("\r\n").append(request.body)) && errno == EAGAIN) return errno_error("cannot send");
  HttpHead head;
  while (head.status < 200) head = KUME_TRY(reader_->head());
  return head;
}

ssize_t HttpClient::read(std::span<char> buffer) {
  if (session_) return session_->read(buffer);
  if (!expired) return PlainTransport::read(buffer);
  while (!expired()) {
    if (os::wait_for(socket_, POLLIN, 100)) return PlainTransport::read(buffer);
  }
  errno = EAGAIN;
  return -1;
}

}  // namespace kume::net
