#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <span>
#include <string_view>

namespace kume::net {

// A connected stream that blocks.
class Transport {
 public:
  virtual ~Transport() = default;
  // As read(2). EAGAIN means that the time allowed has passed.
  virtual ssize_t read(std::span<char> buffer) = 0;
  // False unless all were sent.
  virtual bool write(std::string_view bytes) = 0;
};

// A socket that stays its owner's.
class PlainTransport : public Transport {
 public:
  explicit PlainTransport(int socket) : socket_(socket) {}

  ssize_t read(std::span<char> buffer) override {
    return TEMP_FAILURE_RETRY(::recv(socket_, buffer.data(), buffer.size(), 0));
  }
  bool write(std::string_view bytes) override {
    while (!bytes.empty()) {
      const ssize_t sent = TEMP_FAILURE_RETRY(::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL));
      if (sent < 0) return false;
      bytes.remove_prefix(sent);
    }
    return true;
  }

 protected:
  int socket_;
};

// `option` is SO_RCVTIMEO or SO_SNDTIMEO, and 0 means no limit.
inline void set_timeout(int socket, int option, int seconds) {
  const timeval limit{.tv_sec = seconds};
  ::setsockopt(socket, SOL_SOCKET, option, &limit, sizeof limit);
}

}  // namespace kume::net
