#pragma once

#include <functional>
#include <memory>

#include "common/event_loop.h"
#include "preloader/session.h"
#include "probes/prober.h"
#include "runtime/traffic/listeners.h"

namespace kume::runtime {

// Finds out when a starting worker takes connections, if the preloaded library can't see it wait for them. It
// makes empty connections ("knocks") to the shared listener, less and less often. A worker that has the
// library then tries to accept, which its session shows. Any other is found holding a knock.
class AcceptCheck {
 public:
  struct Subject {
    const preloader::Session& session;
    const std::vector<config::Listen>& listen;
    pid_t pid;
    uint64_t tag;
    TimePoint settled;  // until then, only a worker that has used a listener is knocked for
  };

  // `accepts_unseen` is called if the worker has taken a knock without the library.
  AcceptCheck(EventLoop& loop, probes::Prober& prober, const Listeners& listeners, Subject subject,
              std::function<void()> accepts_unseen);

 private:
  void knock();
  void try_later();

  probes::Prober& prober_;
  const Listeners& listeners_;
  Subject subject_;
  // Shared, so that a late verdict can tell that we are gone.
  std::shared_ptr<std::function<void()>> accepts_unseen_;
  TimePoint began_ = Clock::now();
  TimePoint knocked_at_ = began_;
  bool was_due_ = false;
  Timer timer_;
};

}  // namespace kume::runtime
