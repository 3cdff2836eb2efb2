#pragma once

#include "routes/policy.h"
#include "routes/router.h"
#include "routes/services.h"

namespace kume::routes {

// Registration and logins.
class Members {
 public:
  Members(Router& router, const Services& services, const Policy& policy);

  // Goes on with the name of the member whose token the request bears, or answers 401.
  void authenticate(const http::Request& request, const http::Reply& reply,
                    std::function<void(const std::string& name)> then) const;

 private:
  struct Attempt {
    http::Reply reply;
    std::string name;
    std::string password;
    std::string counter;  // the key that counts this client's attempts on this name
  };
  using Step = void (Members::*)(const Attempt&) const;

  void admit(const http::Request& request, const http::Reply& reply, Step next);
  void count(const http::Reply& reply, std::string key, uint64_t limit, std::function<void()> then) const;
  void register_if_free(const Attempt& attempt) const;
  void save_member(const Attempt& attempt) const;
  void check_password(const Attempt& attempt) const;
  void open_login(const Attempt& attempt) const;

  const Services& services_;
  const Policy& policy_;
  bool mentioned_proxy_ = false;
};

}  // namespace kume::routes
