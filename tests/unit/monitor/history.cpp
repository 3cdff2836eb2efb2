#include "monitor/history.h"

#include <algorithm>

#include "catch.h"

namespace kume::monitor {
namespace {

using namespace std::chrono_literals;

TEST_CASE("every tier has the same sums and peaks") {
  History history(":memory:");
  const WallTime now = WallClock::now();
  for (int i = 0; i < 1000; ++i) {
    Point point{.time_ms = milliseconds_of(now - 2s * (1000 - i)),
                .span_ms = 2000,
                .requests = 3,
                .rss_bytes = i == 333 ? 900 : 100,
                .ready_workers = i == 500 ? 1 : 4,
                .latency = {0, 3}};
    history.add({{"web", point}, {"other", point}});
    if (i % 70 == 0) history.flush(now);
  }
  const auto series = history.series("web", now - GENERATE(1h, 24h, 720h), now, now);
  REQUIRE(series);
  CHECK(std::ranges::count(series->points, 900, &Point::rss_bytes) == 1);
  CHECK(std::ranges::count(series->points, 1, &Point::ready_workers) == 1);
  Point whole;
  for (const Point& point : series->points) whole.merge(point);
  CHECK(whole.span_ms == 2'000'000);
  CHECK(whole.requests == 3000);
  CHECK(whole.latency.at(1) == 3000);
}

TEST_CASE("a counter that falls has started again, and what came before the first sample is not counted") {
  Sampler sampler;
  TimePoint now;
  const auto requests = [&](uint64_t total) {
    api::ServiceStatus service{.name = "web"};
    service.answers = api::Answers{.total = total};
    return sampler.sample({.services = {service}}, {}, now += 2s).at("web").requests;
  };
  CHECK(requests(500) == 0);
  CHECK(requests(520) == 20);
  CHECK(requests(7) == 7);
}

}  // namespace
}  // namespace kume::monitor
