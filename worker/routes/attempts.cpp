#include "routes/attempts.h"

#include <utility>

#include "base/say.h"

namespace kume::routes {
namespace {

using http::Reply;
using http::Request;
using store::Outcome;
using Kind = store::Operation::Kind;

constexpr Duration kRetry = std::chrono::milliseconds(100);
constexpr Duration kPatience = std::chrono::seconds(10);

// Counts those of the name's attempts that are known to have failed.
std::string failures_key(const Attempts::Attempt& attempt) { return "failed-" + attempt.on_name; }

void refuse(const Reply& reply, store::Lifetime wait) {
  reply.fail(429, "cok_deneme",
             fmt::format("Retry-After: {}\r\n", std::chrono::ceil<std::chrono::seconds>(wait).count()));
}

}  // namespace

Attempts::Attempts(EventLoop& loop, const Services& services, const Policy& policy)
    : services_(services), policy_(policy), retry_(loop, [this] {
        for (const auto& again : std::exchange(waiting_, {})) again();
      }) {}

std::string Attempts::client(const Request& request, const Reply& reply) {
  if (!request.forwarded_for.empty() && !policy_.proxies.any() && !std::exchange(mentioned_proxy_, true)) {
    say("X-Forwarded-For is ignored; behind a proxy, name it in --trusted-proxy or its clients share one "
        "limit");
  }
  return policy_.proxies.client(reply.client_address(), request.forwarded_for);
}

Attempts::Attempt Attempts::registration(const Request& request, const Reply& reply) {
  return {reply, "registrations:" + client(request, reply)};
}

Attempts::Attempt Attempts::login(const Request& request, const Reply& reply, const std::string& name) {
  const std::string total = "attempts:" + client(request, reply);
  return {reply, total, total + "/" + name};
}

store::Operation Attempts::addition(std::string key, int64_t number) const {
  return {.kind = Kind::kAdd,
          .key = std::move(key),
          .number = number,
          .lifetime = std::chrono::ceil<store::Lifetime>(policy_.attempt_window)};
}

void Attempts::admit(const Attempt& attempt, const std::function<void()>& then) {
  if (attempt.on_name.empty()) return admit_in_total(attempt, then);
  admit_on_name(attempt, then, Clock::now() + kPatience);
}

// Past the limit, a login waits while some of those ahead of it are undecided: a right one clears the count.
void Attempts::admit_on_name(const Attempt& attempt, const std::function<void()>& then, TimePoint give_up) {
  services_.ask(attempt.reply, addition(attempt.on_name, 1), [=, this](const Outcome& attempts) {
    if (attempts.count == 1) services_.tell({Kind::kRemove, failures_key(attempt)});
    if (std::cmp_less_equal(attempts.count, policy_.member_attempts)) return admit_in_total(attempt, then);

    services_.ask(attempt.reply, addition(failures_key(attempt), 0), [=, this](const Outcome& failures) {
      const bool undecided = std::cmp_less(failures.count, policy_.member_attempts);
      if (!undecided || attempt.reply.client_gone() || Clock::now() > give_up) {
        return refuse(attempt.reply, attempts.remaining);
      }
      waiting_.emplace_back([=, this] { admit_on_name(attempt, then, give_up); });
      if (!retry_.armed()) retry_.after(kRetry);
    });
  });
}

void Attempts::admit_in_total(const Attempt& attempt, const std::function<void()>& then) const {
  services_.ask(attempt.reply, addition(attempt.total, 1), [=, this](const Outcome& attempts) {
    if (std::cmp_less_equal(attempts.count, policy_.client_attempts)) return then();
    was_not_tried(attempt);
    refuse(attempt.reply, attempts.remaining);
  });
}

void Attempts::login_succeeded(const Attempt& attempt) const {
  services_.tell({Kind::kRemove, attempt.on_name});
  services_.tell(addition(attempt.total, -1));
}

void Attempts::login_failed(const Attempt& attempt) const {
  services_.tell(addition(failures_key(attempt), 1));
}

void Attempts::was_not_tried(const Attempt& attempt) const {
  if (!attempt.on_name.empty()) services_.tell(addition(attempt.on_name, -1));
  services_.tell(addition(attempt.total, -1));
}

}  // namespace kume::routes
