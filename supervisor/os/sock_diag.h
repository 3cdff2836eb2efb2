#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "common/fd.h"
#include "common/result.h"

namespace kume::os {

// Asks the kernel about sockets, as `ss` does. It needs no privilege.
class SockDiag {
 public:
  enum class Scope { one, all };
  // Gets a socket's inet_diag_msg or unix_diag_msg, and its attribute of the wanted type, if it has one.
  using Visit = std::function<void(std::string_view description, std::string_view attribute)>;

  static Result<SockDiag> open();

  // `request` is an inet_diag_req_v2 or a unix_diag_req.
  template <class Request>
  Result<> ask(const Request& request, Scope scope, int wanted, const Visit& visit) const {
    return exchange({reinterpret_cast<const char*>(&request), sizeof request}, scope, wanted, visit);
  }
  // The first 32 bits of an attribute of one of our Unix sockets. For example, `show` is UDIAG_SHOW_PEER and
  // `wanted` is UNIX_DIAG_PEER.
  Result<uint32_t> unix_attribute(int socket, uint32_t show, int wanted) const;

  // Kernels differ in how much of a structure they send; the rest is zero.
  template <class Value>
  static Value decode(std::string_view bytes) {
    Value value{};
    bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

 private:
  Result<> exchange(std::string_view request, Scope scope, int wanted, const Visit& visit) const;

  Fd netlink_;
};

}  // namespace kume::os
