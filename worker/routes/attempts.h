#pragma once

#include <vector>

#include "common/event_loop.h"
#include "routes/policy.h"
#include "routes/services.h"

namespace kume::routes {

// The limits on logins and registrations, counted in the store. Each is one client's own: a limit on a name
// alone would let anybody lock its member out.
//
// An attempt is counted before its password is checked, so guessing in parallel gains nothing, and is given
// back if it proves to be no guess.
class Attempts {
 public:
  Attempts(EventLoop& loop, const Services& services, const Policy& policy);

  struct Attempt {
    http::Reply reply;
    std::string total;    // the key that counts this client's attempts of this kind
    std::string on_name;  // and its logins under this name; empty for a registration
  };
  Attempt registration(const http::Request& request, const http::Reply& reply);
  Attempt login(const http::Request& request, const http::Reply& reply, const std::string& name);

  // Goes on with `then`, or answers 429.
  void admit(const Attempt& attempt, const std::function<void()>& then);

  // How an admitted attempt ended.
  void login_succeeded(const Attempt& attempt) const;
  void login_failed(const Attempt& attempt) const;
  void was_not_tried(const Attempt& attempt) const;

 private:
  std::string client(const http::Request& request, const http::Reply& reply);
  store::Operation addition(std::string key, int64_t number) const;
  void admit_on_name(const Attempt& attempt, const std::function<void()>& then, TimePoint give_up);
  void admit_in_total(const Attempt& attempt, const std::function<void()>& then) const;

  const Services& services_;
  const Policy& policy_;
  std::vector<std::function<void()>> waiting_;  // for the verdict on the logins ahead of them
  Timer retry_;
  bool mentioned_proxy_ = false;
};

}  // namespace kume::routes
