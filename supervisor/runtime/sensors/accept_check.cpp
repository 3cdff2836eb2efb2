#include "runtime/sensors/accept_check.h"

#include <algorithm>

namespace kume::runtime {

using namespace std::chrono_literals;

constexpr Duration kShortestRecheck = 15ms;
constexpr Duration kLongestRecheck = 500ms;
constexpr Duration kKnockFor = 20ms;
// A connection that waits wakes the worker as well as a knock does, and knocks should not fill the queue.
constexpr Duration kPauseWhileQueued = 2s;

AcceptCheck::AcceptCheck(EventLoop& loop, probes::Prober& prober, const Listeners& listeners, Subject subject,
                         std::function<void()> accepts_unseen)
    : prober_(prober),
      listeners_(listeners),
      subject_(subject),
      accepts_unseen_(std::make_shared<std::function<void()>>(std::move(accepts_unseen))),
      timer_(loop, [this] { knock(); }) {
  try_later();
}

void AcceptCheck::try_later() {
  timer_.after(std::clamp((Clock::now() - began_) / 8, kShortestRecheck, kLongestRecheck));
}

void AcceptCheck::knock() {
  try_later();
  const auto offer = subject_.session.offer_to_knock_on();
  const bool due = offer && *offer < subject_.listen.size() &&
                   (subject_.session.progress().attached || Clock::now() >= subject_.settled);
  // Most programs are seen to wait a moment after they bind, and need no knock.
  if (!std::exchange(was_due_, due) || !due) return;
  const Address& address = subject_.listen[*offer].address;
  const auto socket = listeners_.find(address);
  if (!socket || (socket->listener.queued() > 0 && Clock::now() - knocked_at_ < kPauseWhileQueued)) return;
  knocked_at_ = Clock::now();

  const Address target = preloader::knock_target({socket->listener.fd(), subject_.listen[*offer]});
  probes::Request request{
      .probe = {.kind = config::Probe::Kind::tcp, .target = target.text(), .timeout = kKnockFor},
      .tag = subject_.tag,
      .pid = subject_.pid,
      .listeners = {address},
      .knock = true};
  timer_.cancel();
  prober_.run(std::move(request),
              [this, alive = std::weak_ptr(accepts_unseen_)](const probes::Verdict& verdict) {
                const auto accepts_unseen = alive.lock();
                if (!accepts_unseen) return;
                try_later();
                if (verdict.kind == probes::Verdict::Kind::passed && !subject_.session.progress().waiting)
                  (*accepts_unseen)();
              });
}

}  // namespace kume::runtime
