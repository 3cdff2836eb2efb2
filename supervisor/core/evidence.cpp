#include "core/evidence.h"

#include <cmath>
#include <ranges>

namespace kume::core {
namespace {

// The test is repeated at each error, so one pass must be very unlikely to go wrong.
constexpr double kCertain = 15;
constexpr uint64_t kFewestErrors = 8;
constexpr uint64_t kFewestErrorsUnmatched = 12;  // with no answer of the old release in the same time
constexpr size_t kMaxRuns = 64;
// An old release that has had no requests is taken to have been well.
constexpr Tally kPresumed{kEnoughAnswers, 0};

double log_likelihood(Tally tally) {
  const auto term = [&](uint64_t count) {
    const auto part = static_cast<double>(count);
    return count == 0 ? 0 : part * std::log(part / static_cast<double>(tally.answers));
  };
  return term(tally.errors) + term(tally.answers - tally.errors);
}

}  // namespace

// A G-test, and a margin of one point and three times the odds.
bool is_worse(Tally one, Tally other, double certainty) {
  const double worse = one.share();
  const double better = other.share();
  return worse - better >= 0.01 && worse * (1 - better) >= 3 * better * (1 - worse) &&
         log_likelihood(one) + log_likelihood(other) - log_likelihood(one + other) >= certainty;
}

void Evidence::add(Tally fresh, Tally old) {
  fresh_ += fresh;
  baseline_ += old;
  if (old.answers > 0) {
    const uint64_t kept = old.answers < kEnoughAnswers ? kEnoughAnswers - old.answers : 0;
    if (latest_old_.answers > kept) latest_old_ = {kept, latest_old_.errors * kept / latest_old_.answers};
    latest_old_ += old;
  }
  if (fresh.errors > 0) {
    // The old release's good answers in this batch may be from before an outage that these errors are from.
    if (!runs_.empty()) runs_.back().old += {old.answers - old.errors, 0};
    runs_.push_back({fresh, {old.errors, old.errors}});
  } else if (!runs_.empty()) {
    runs_.back().fresh += fresh;
    runs_.back().old += old;
  }
  if (runs_.size() <= kMaxRuns) return;
  runs_[1] = {runs_[0].fresh + runs_[1].fresh, runs_[0].old + runs_[1].old};
  runs_.erase(runs_.begin());
}

bool Evidence::needs_more() const {
  Tally last;
  for (const Run& run : runs_ | std::views::reverse | std::views::take(2)) last += run.fresh;
  return fresh_.answers < kEnoughAnswers || (last.errors >= 2 && last.share() >= 0.5);
}

bool Evidence::only_fails() const {
  uint64_t errors = 0;
  for (const Run& run : runs_) errors += run.fresh.errors;
  return errors >= 4 && Tally{fresh_.answers, errors}.share() >= 0.8 && latest_old_.share() < 0.4 &&
         is_worse(fresh_, baseline_ + kPresumed, kLikely);
}

std::optional<ending::TooManyErrors> Evidence::find_regression() const {
  Run since;
  for (const Run& run : std::views::reverse(runs_)) {
    since = {since.fresh + run.fresh, since.old + run.old};
    if (since.fresh.errors < kFewestErrors || !is_worse(since.fresh, baseline_ + kPresumed, kCertain))
      continue;
    // An outage makes the new release worse than the old one was, but not worse than it is.
    const bool unmatched = since.old.answers == 0 && since.fresh.errors >= kFewestErrorsUnmatched &&
                           latest_old_.share() < since.fresh.share() / 2;
    if (unmatched || is_worse(since.fresh, since.old, kLikely)) return {{since.fresh, baseline_}};
  }
  return std::nullopt;
}

}  // namespace kume::core
