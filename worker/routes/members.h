#pragma once

#include "routes/attempt_limiter.h"
#include "routes/policy.h"
#include "routes/router.h"
#include "routes/services.h"

namespace kume::routes {

// Registration and logins.
class Members {
 public:
  Members(Router& router, const Services& services, AttemptLimiter& attempts, const Policy& policy);

  // Goes on with the name of the member whose token the request bears, or answers 401.
  void authenticate(const http::Request& request, const http::Reply& reply,
                    std::function<void(const std::string& name)> then) const;

 private:
  struct Attempt : AttemptLimiter::Attempt {
    std::string name;
    std::string password;
  };

  void register_if_free(const Attempt& attempt) const;
  void save_member(const Attempt& attempt) const;
  void check_password(const Attempt& attempt) const;
  void answer_login(const Attempt& attempt, bool right) const;
  void open_login(const Attempt& attempt) const;
  void derive(const Attempt& attempt, const std::string& salt, ScryptCost cost,
              std::function<void(const std::string& key)> then) const;

  const Services& services_;
  AttemptLimiter& attempts_;
  const Policy& policy_;
};

}  // namespace kume::routes
