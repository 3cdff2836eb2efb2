#pragma once

#include "routes/members.h"

namespace kume::routes {

// Reservations: one member holds a book, for a time.
class Holds {
 public:
  Holds(Router& router, const Services& services, const Members& members, const Policy& policy);

 private:
  using Action = void (Holds::*)(const http::Request&, const http::Reply&, const std::string& member) const;

  void reserve(const http::Request& request, const http::Reply& reply, const std::string& member) const;
  void list(const http::Request& request, const http::Reply& reply, const std::string& member) const;
  void release(const http::Request& request, const http::Reply& reply, const std::string& member) const;

  const Services& services_;
  store::Lifetime lifetime_;
};

}  // namespace kume::routes
