#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "common/address.h"
#include "common/fd.h"
#include "common/result.h"

// The port that a proxied worker binds for itself.
namespace kume::proxy {

struct Port {
  uint16_t number = 0;
  Fd reservation;  // while it is open, no supervisor on this machine chooses the number again
};

// A free port, above those that Linux gives to outgoing connections if it can be. The same `seed` leads to
// the same few ports again.
Result<Port> choose_port(const std::string& seed);
// For an adopted worker.
Port reserve_port(uint16_t number);
// For a worker that takes its socket by activation.
Result<Fd> listen_on(uint16_t port);

struct ListeningSocket {
  Address address;
  uint64_t inode = 0;
  uid_t uid = 0;
  uint32_t queued = 0;    // connections that wait to be accepted
  bool confined = false;  // to one network interface
  bool v6_only = false;
};

// Every TCP socket that listens on the port, whoever has it.
Result<std::vector<ListeningSocket>> listeners_on(uint16_t port);

// The address on which the proxy reaches one of them. An error if none listens on loopback.
Result<Address> loopback_address(const std::vector<ListeningSocket>& sockets);

// Makes a connection and closes it. Once the socket's queue is empty again, the program has accepted.
void knock(const Address& address);

// Keeps other machines from reaching a socket, whatever address it is bound to.
Result<> confine_to_loopback(int socket);

}  // namespace kume::proxy
