#pragma once

#include <cstdint>
#include <string>

#include "common/peers.h"
#include "routes/router.h"
#include "routes/services.h"

namespace kume::routes {

// The endpoints that need no login: the catalogue, loans, status and the two ways to run scrypt.
class PublicRoutes {
 public:
  PublicRoutes(Router& router, const Services& services, const Peers& peers);

 private:
  void lend(const http::Reply& reply);
  void report(const http::Reply& reply);

  const Services& services_;
  const Peers& peers_;
  int32_t pid_;
  uint64_t loans_ = 0;  // this process's own, which die with it
  std::string status_;  // kept for its capacity
};

}  // namespace kume::routes
