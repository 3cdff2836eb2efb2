#pragma once

#include <memory>
#include <set>
#include <vector>

#include "common/event_loop.h"
#include "routes/policy.h"
#include "routes/services.h"

namespace kume::routes {

// The limits on logins and registrations, counted in the store. Each is one client's own: a limit on a name
// alone would let anybody lock its member out.
//
// A login is counted after its password is checked, so a worker that dies meanwhile leaves nothing behind.
// The verdict is told only if the count was still below the limit, so guessing in parallel gains nothing.
class AttemptLimiter {
 public:
  AttemptLimiter(EventLoop& loop, const Services& services, const Policy& policy);

  struct Attempt {
    http::Reply reply;
    std::string total;           // the key that counts this client's attempts of this kind
    std::string on_name;         // and its failed logins under this name; empty for a registration
    std::shared_ptr<void> slot;  // the login counts as in progress until its last copy is gone
  };
  using Next = std::function<void(const Attempt&)>;

  // Each goes on with `then`, or answers 429.
  void admit_registration(const http::Request& request, const http::Reply& reply, const Next& then);
  void admit_login(const http::Request& request, const http::Reply& reply, const std::string& name,
                   const Next& then);
  // Records an admitted login's verdict. Only `then` may tell it to the client.
  void settle_login(const Attempt& attempt, bool right, const Next& then);

  // For an admitted attempt that the pool did not run.
  void was_not_tried(const Attempt& attempt) const;

 private:
  std::string client(const http::Request& request, const http::Reply& reply);
  store::Operation addition(std::string key, int64_t number) const;
  void wait_for_slot(Attempt attempt, const Next& then, TimePoint give_up);
  void count_on_name(const Attempt& attempt, int64_t number, const Next& then, TimePoint give_up);
  void count_in_total(const Attempt& attempt, int64_t number, const Next& then) const;
  void retry_soon(std::function<void()> again);

  const Services& services_;
  const Policy& policy_;
  // The `on_name` of each login in progress in this worker. Shared, since the store's callbacks may hold an
  // Attempt after this object has been destroyed.
  std::shared_ptr<std::multiset<std::string>> under_way_ = std::make_shared<std::multiset<std::string>>();
  std::vector<std::function<void()>> waiting_;  // for the verdict on the logins ahead of them
  Timer retry_;
  bool mentioned_proxy_ = false;
};

}  // namespace kume::routes
