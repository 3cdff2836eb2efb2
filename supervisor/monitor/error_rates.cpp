#include "monitor/error_rates.h"

#include <algorithm>
#include <utility>

#include "monitor/incidents.h"

namespace kume::monitor {
namespace {

constexpr int64_t kRecentMs = 60'000;
constexpr int64_t kKeptMs = 15 * kRecentMs;
constexpr int64_t kFewestErrors = 5;
constexpr double kLowestShare = 0.05;
constexpr double kOutageShare = 0.9;

}  // namespace

std::vector<ErrorRates::High> ErrorRates::add(const Points& points) {
  std::erase_if(services_, [&](const auto& entry) { return !points.contains(entry.first); });
  std::vector<High> found;
  for (const auto& [name, point] : points) {
    if (point.requests < 0) continue;
    Service& service = services_[name];
    if (point.requests > 0) service.samples.push_back({point.time_ms, point.requests, point.errors});
    while (!service.samples.empty() && point.time_ms - service.samples.front().time_ms > kKeptMs)
      service.samples.pop_front();
    Counts recent;
    Counts earlier;
    for (const Counts& sample : service.samples) {
      Counts& sum = point.time_ms - sample.time_ms < kRecentMs ? recent : earlier;
      sum.requests += sample.requests;
      sum.errors += sample.errors;
    }
    // A long outage must not become the usual share, so the threshold stays as it was when it was crossed.
    const double threshold =
        service.threshold.value_or(std::clamp(2 * earlier.share(), kLowestShare, kOutageShare));
    const bool was_high = service.threshold.has_value();
    const bool high = recent.share() >= threshold && recent.errors >= (was_high ? 1 : kFewestErrors);
    service.threshold = high ? std::optional(threshold) : std::nullopt;
    service.is_down = service.is_down && high;
    if (!high || point.errors == 0) continue;
    const bool down = recent.share() >= kOutageShare;
    const bool is_new = (down && !std::exchange(service.is_down, true)) || !was_high;
    std::string text = fmt::format("has answered {} of {} requests with a 5xx in the last minute ({:.0f}%)",
                                   recent.errors, recent.requests, 100 * recent.share());
    if (earlier.requests > 0) text += fmt::format(", against {:.1f}% before", 100 * earlier.share());
    found.push_back(
        {make_event(WallTime(std::chrono::milliseconds(point.time_ms)),
                    down ? logs::Level::error : logs::Level::warning, kErrorRate, name, std::move(text)),
         is_new});
  }
  return found;
}

}  // namespace kume::monitor
