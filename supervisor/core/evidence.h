#pragma once

#include <optional>
#include <vector>

#include "core/exit.h"

namespace kume::core {

// With fewer answers than this, a release that passes has not been judged by them.
inline constexpr uint64_t kEnoughAnswers = 20;

// On probation, a comparison with the previous release ends early only if it is clear. Otherwise it lasts
// this long, or longer if nobody is asking.
inline constexpr Duration kShortestComparison = std::chrono::seconds(3);
inline constexpr Duration kSilentComparison = std::chrono::seconds(10);

// The answers of a new release and of the old one, in the order in which they were given.
class Evidence {
 public:
  // What the old release answered before the new one began.
  void add_baseline(Tally earlier) { baseline_ += earlier; }
  // Both over the same short time.
  void add(Tally fresh, Tally old);
  // Keeps the totals, but looks for a regression only in what follows.
  void forget_errors() { runs_.clear(); }

  Tally fresh() const { return fresh_; }
  Tally old() const { return baseline_; }
  // The new release has just given several errors, or has had few requests.
  bool needs_more() const;

  // A stretch of time up to now in which the new release's share of 5xx is clearly worse than the old one's.
  std::optional<ending::TooManyErrors> find_regression() const;
  // Whether it has given hardly anything but 5xx, however few, where the old one did better.
  bool only_fails() const;

 private:
  // From a batch with errors of the new release up to the next such batch.
  struct Run {
    Tally fresh;
    Tally old;
  };

  Tally fresh_;
  Tally baseline_;
  Tally latest_old_;  // about its last 20 answers
  std::vector<Run> runs_;
};

// Whether the first has more errors than the second by a margin that matters, and that chance explains with a
// probability of about e^-`certainty`.
bool is_worse(Tally one, Tally other, double certainty);
inline constexpr double kLikely = 5;

}  // namespace kume::core
