#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>

// The buckets of a latency histogram: up to 64 µs, then four for each doubling up to 67 s, then all the rest.
// So a bucket's upper bound is at most a quarter above its lower one. Workers and stored histories share
// them.
namespace kume {

inline constexpr size_t kLatencyBuckets = 82;

// Each bucket's upper bound in microseconds, which it includes. The last bucket has none.
inline constexpr auto kLatencyBounds = [] {
  std::array<uint32_t, kLatencyBuckets - 1> bounds{};
  for (uint32_t index = 0; index < bounds.size(); ++index)
    bounds[index] = (64 + 16 * (index % 4)) << index / 4;
  return bounds;
}();

constexpr size_t latency_bucket(uint64_t microseconds) {
  if (microseconds <= kLatencyBounds.front()) return 0;
  const uint64_t below = microseconds - 1;
  const size_t doublings = std::bit_width(below / 128);
  return std::min<size_t>(4 * doublings + (below >> doublings) / 16 - 3, kLatencyBuckets - 1);
}

// The time, in milliseconds, within which the share `q` (0 to 1) of the answers began; nothing if there were
// none. `counts` has the answers in each bucket.
inline std::optional<double> percentile(std::span<const uint64_t> counts, double q) {
  double rank = 0;
  for (const uint64_t count : counts) rank += q * static_cast<double>(count);
  std::optional<double> found;
  for (size_t index = 0; index < std::min(counts.size(), kLatencyBuckets); ++index) {
    if (counts[index] == 0) continue;
    const auto count = static_cast<double>(counts[index]);
    const double lower = index > 0 ? kLatencyBounds[index - 1] : 0;
    const double upper = index < kLatencyBounds.size() ? kLatencyBounds[index] : lower;
    found = (lower + (upper - lower) * std::min(rank / count, 1.0)) / 1000;
    rank -= count;
    if (rank <= 0) break;
  }
  return found;
}

}  // namespace kume
