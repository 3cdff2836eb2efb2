#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/address.h"
#include "common/fd.h"

namespace kume::logs {

// journald's own protocol, in which each line can have an identifier. A stream has one for all its lines.
class Journal {
 public:
  // For the journal that this stream is connected to, if it is.
  static std::optional<Journal> behind(int stream);

  // Sends the first of the lines, each of which starts with its priority as `<N>`. It may wait. Gives how
  // many bytes that took, or 0 if it failed.
  size_t send(std::string_view identifier, std::string_view lines) const;

 private:
  Journal(Fd socket, const SocketAddress& address) : socket_(std::move(socket)), address_(address) {}

  Fd socket_;
  SocketAddress address_;
};

}  // namespace kume::logs
