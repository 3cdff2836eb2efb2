#include "common/latency.h"

#include <cmath>
#include <vector>

#include "catch.h"
#include "common/answer_counters.h"

using namespace kume;

TEST_CASE("a latency bucket includes its upper bound, and nothing above") {
  for (size_t index = 0; index < kLatencyBounds.size(); ++index) {
    CHECK(latency_bucket(kLatencyBounds[index]) == index);
    CHECK(latency_bucket(kLatencyBounds[index] + 1) == index + 1);
  }
  CHECK(latency_bucket(0) == 0);
  CHECK(latency_bucket(UINT64_MAX) == kLatencyBuckets - 1);
}

TEST_CASE("a percentile is within a quarter of the truth") {
  for (uint64_t typical = 65; typical < 6'000'000; typical += typical / 7) {
    std::vector<uint64_t> counts(kLatencyBuckets);
    counts[latency_bucket(typical)] = 95;
    counts[latency_bucket(10 * typical)] = 5;
    for (const auto& [q, times] : {std::pair(0.0, 1), {0.5, 1}, {0.9, 1}, {0.99, 10}, {1.0, 10}})
      CHECK(std::abs(*percentile(counts, q) * 1000 / static_cast<double>(times * typical) - 1) <= 0.25);
  }
  CHECK(!percentile(std::vector<uint64_t>(kLatencyBuckets), 0.5));
  CHECK(!percentile({}, 0.5));
}

TEST_CASE("only the first 5xx after the supervisor has asked wakes it") {
  AnswerCounters counters{};
  CHECK(!counters.count(500, 1));
  counters.wake_on_error = 1;
  CHECK(!counters.count(404, 1));
  CHECK(counters.count(599, 1));
  CHECK(!counters.count(503, 1));
  CHECK(counters.good == 1);
  CHECK(counters.errors == 3);
}
