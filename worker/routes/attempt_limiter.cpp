#include "routes/attempt_limiter.h"

#include <utility>

#include "base/log.h"

namespace kume::routes {
namespace {

using http::Reply;
using http::Request;
using store::Outcome;
using Kind = store::Operation::Kind;

constexpr Duration kRetry = std::chrono::milliseconds(100);
constexpr Duration kLongestWait = std::chrono::seconds(10);

// Version 0.1.1, which may share the store, adds to `on_name` before it checks a password. This key counts
// only known failures, in both versions, so the difference is its undecided logins.
std::string failures_key(const AttemptLimiter::Attempt& attempt) { return "failed-" + attempt.on_name; }

void refuse(const Reply& reply, store::Lifetime wait) {
  reply.fail(429, "cok_deneme",
             fmt::format("Retry-After: {}\r\n", std::chrono::ceil<std::chrono::seconds>(wait).count()));
}

}  // namespace

AttemptLimiter::AttemptLimiter(EventLoop& loop, const Services& services, const Policy& policy)
    : services_(services), policy_(policy), retry_(loop, [this] {
        for (const auto& again : std::exchange(waiting_, {})) again();
      }) {}

std::string AttemptLimiter::client(const Request& request, const Reply& reply) {
  if (!request.forwarded_for.empty() && !policy_.proxies.any() && !std::exchange(mentioned_proxy_, true)) {
    log_message(
        "X-Forwarded-For is ignored; behind a proxy, name it in --trusted-proxy or its clients share one "
        "limit");
  }
  return policy_.proxies.client(reply.client_address(), request.forwarded_for);
}

store::Operation AttemptLimiter::addition(std::string key, int64_t number) const {
  return {.kind = Kind::kAdd,
          .key = std::move(key),
          .number = number,
          .lifetime = std::chrono::ceil<store::Lifetime>(policy_.attempt_window)};
}

void AttemptLimiter::admit_registration(const Request& request, const Reply& reply, const Next& then) {
  count_in_total({reply, "registrations:" + client(request, reply)}, 1, then);
}

// This early check only saves hashing a password in vain; `settle_login` makes the decision.
void AttemptLimiter::admit_login(const Request& request, const Reply& reply, const std::string& name,
                                 const Next& then) {
  const std::string total = "attempts:" + client(request, reply);
  const TimePoint give_up = Clock::now() + kLongestWait;
  const auto check = [=, this](const Attempt& attempt) {
    services_.submit(addition(failures_key(attempt), 0));  // so that it expires together with `on_name`
    count_on_name(attempt, 0, then, give_up);
  };
  wait_for_slot({reply, total, total + "/" + name}, check, give_up);
}

// A right password takes the same steps as a wrong one, so a 429 does not show which it was.
void AttemptLimiter::settle_login(const Attempt& attempt, bool right, const Next& then) {
  const auto record = [=, this](const Attempt& counted) {
    if (right) {
      services_.submit({Kind::kRemove, counted.on_name});
      services_.submit({Kind::kRemove, failures_key(counted)});
    } else {
      services_.submit(addition(failures_key(counted), 1));
    }
    then(counted);
  };
  count_on_name(attempt, right ? 0 : 1, record, Clock::now() + kLongestWait);
}

void AttemptLimiter::was_not_tried(const Attempt& attempt) const {
  if (attempt.on_name.empty()) services_.submit(addition(attempt.total, -1));
}

// Keeps a burst under one name from filling the pool.
void AttemptLimiter::wait_for_slot(Attempt attempt, const Next& then, TimePoint give_up) {
  if (under_way_->count(attempt.on_name) < policy_.member_attempts) {
    attempt.slot = {
        nullptr, [all = under_way_, own = under_way_->insert(attempt.on_name)](void*) { all->erase(own); }};
    return then(attempt);
  }
  if (attempt.reply.client_gone() || Clock::now() > give_up) {
    return refuse(attempt.reply, std::chrono::seconds(1));
  }
  retry_soon([=, this] { wait_for_slot(attempt, then, give_up); });
}

// Adds `number` to both counts, and goes on if each was below its limit before. Past the name's limit, a
// login waits while some of those ahead of it are undecided: a right one clears the count.
void AttemptLimiter::count_on_name(const Attempt& attempt, int64_t number, const Next& then,
                                   TimePoint give_up) {
  services_.query(attempt.reply, addition(attempt.on_name, number), [=, this](const Outcome& attempts) {
    if (std::cmp_less(attempts.count - number, policy_.member_attempts)) {
      return count_in_total(attempt, number, then);
    }
    services_.query(attempt.reply, addition(failures_key(attempt), 0), [=, this](const Outcome& failures) {
      const bool undecided = std::cmp_less(failures.count, policy_.member_attempts);
      if (!undecided || attempt.reply.client_gone() || Clock::now() > give_up) {
        return refuse(attempt.reply, attempts.remaining);
      }
      retry_soon([=, this] { count_on_name(attempt, number, then, give_up); });
    });
  });
}

void AttemptLimiter::count_in_total(const Attempt& attempt, int64_t number, const Next& then) const {
  services_.query(attempt.reply, addition(attempt.total, number), [=, this](const Outcome& attempts) {
    if (std::cmp_less(attempts.count - number, policy_.client_attempts)) return then(attempt);
    if (!attempt.on_name.empty()) services_.submit(addition(attempt.on_name, -number));
    services_.submit(addition(attempt.total, -number));
    refuse(attempt.reply, attempts.remaining);
  });
}

void AttemptLimiter::retry_soon(std::function<void()> again) {
  waiting_.push_back(std::move(again));
  if (!retry_.armed()) retry_.after(kRetry);
}

}  // namespace kume::routes
