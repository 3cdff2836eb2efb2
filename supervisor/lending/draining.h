#pragma once

#include <memory>
#include <span>

#include "common/clock.h"
#include "lending/lease.h"
#include "preload/layout.h"

namespace kume::lending {

// Judges one worker's connections against the kernel's list of open sockets. That list is dear, so it is
// taken seldom, and workers that drain from one listener share it while it is fresh or shows them busy.
// All surveyors belong to one thread.
class Surveyor {
 public:
  using Listeners = std::span<const preload::Ledger::Listener>;

  // Frees the entries of connections that no process holds any more, and judges the rest. False, with
  // nothing done, if it is too soon after the last time.
  bool survey(preload::Ledger& ledger, Listeners listeners);
  // The same for a worker that has been retired since `since`, but entries may be freed later.
  bool survey_retired(preload::Ledger& ledger, Listeners listeners, TimePoint since);
  void hurry() { due_ = {}; }
  const Lease::Drain& verdict() const { return verdict_; }

 private:
  struct Listing;
  static std::shared_ptr<Listing> listing_of(uint32_t listener);

  std::shared_ptr<Listing> shared_;  // from its retirement on
  TimePoint due_;
  Lease::Drain verdict_;
};

}  // namespace kume::lending
