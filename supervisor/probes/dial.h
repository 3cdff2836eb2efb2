#pragma once

#include <string_view>

#include "common/address.h"
#include "common/clock.h"
#include "common/fd.h"

namespace kume::probes {

// Probe threads do all their waiting through this, so that they can be cancelled together.
class Waiter {
 public:
  // Once `cancel` is readable, every wait returns false at once.
  explicit Waiter(int cancel) : cancel_(cancel) {}

  // False at the deadline, or when cancelled.
  bool wait(int fd, short events, TimePoint deadline) const;
  // False when cancelled.
  bool sleep(Duration duration) const;

 private:
  int cancel_;
};

// The error does not quote the text, which may come from the environment.
Result<Address> parse_target(std::string_view text);

// A knock is an empty connection from a source address that the preloaded library recognises and hides from
// the program: see preload/knock.h.
enum class Caller { probe, knock };

// A non-blocking socket whose connection may still be under way.
Result<Fd> start_connecting(const SocketAddress& address, Caller caller = Caller::probe);

// Whether a connection that was under way has been made.
Result<> connection_state(int socket);

// Whether the supervisor itself ran out of descriptors or memory, which says nothing about the worker.
bool is_shortage(const Error& failure);

// These two fail with ETIMEDOUT at the deadline.
Result<Fd> connect_to(const SocketAddress& address, const Waiter& waiter, TimePoint deadline);
Result<> send_all(int socket, std::string_view bytes, const Waiter& waiter, TimePoint deadline);

}  // namespace kume::probes
