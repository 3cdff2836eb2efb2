#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>

#include "preload/layout.h"

namespace kume::preloader {

struct OpenSocket {
  bool unread = false;               // bytes wait for the program
  std::optional<bool> has_received;  // the client has sent something; known for TCP alone
  bool has_sent = false;             // the program has sent something; known for TCP alone
};

// By inode, and for TCP also by preload::client_key.
using OpenSockets = std::unordered_map<uint32_t, OpenSocket>;

// The kernel's list of open sockets, which includes every connection of these listeners that any process
// holds. Nothing if the kernel lacks sock_diag or a sandbox forbids it.
std::optional<OpenSockets> list_open_sockets(std::span<const preload::ConnectionTable::Listener> listeners);

}  // namespace kume::preloader
