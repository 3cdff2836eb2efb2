#include "catch.h"
#include "monitor/error_rates.h"
#include "monitor/incidents.h"

namespace kume::monitor {
namespace {

using namespace std::chrono_literals;
using api::ServiceState;

const WallTime kStart = WallTime(1'800'000'000s);

logs::Record event(Duration after, const char* kind) {
  return make_event(kStart + after, logs::Level::error, kind, "web", "");
}

size_t recoveries(Incidents& incidents, Duration after, api::ServiceStatus service) {
  service.name = "web";
  return incidents.review({.services = {service}}, kStart + after).size();
}

TEST_CASE("a service that fails now and then is one incident, until it has been well for long enough") {
  Incidents incidents({.recover_after = 30s}, {});
  CHECK(incidents.add(event(0s, "crash")));
  for (auto time = 12s; time <= 120s; time += 12s) {
    CHECK(recoveries(incidents, time - 1s, {.state = ServiceState::running}) == 0);
    CHECK(!incidents.add(event(time, "crash")));
  }
  CHECK(!incidents.add(event(120s, "killed")));
  CHECK(recoveries(incidents, 500s, {.state = ServiceState::degraded}) == 0);
  CHECK(recoveries(incidents, 529s, {.state = ServiceState::running}) == 0);
  CHECK(recoveries(incidents, 530s, {.state = ServiceState::running}) == 1);
  CHECK(incidents.add(event(531s, "crash")));
}

TEST_CASE("a job recovers by a run that succeeds, and a service that is stopped does not") {
  Incidents incidents({.recover_after = 30s}, {});
  CHECK(incidents.add(event(0s, "crash")));
  CHECK(recoveries(incidents, 60s,
                   {.state = ServiceState::scheduled, .as_configured = false, .oneshot = true}) == 0);
  CHECK(recoveries(incidents, 120s, {.state = ServiceState::running, .oneshot = true}) == 0);
  CHECK(recoveries(incidents, 121s, {.state = ServiceState::scheduled, .oneshot = true}) == 1);

  CHECK(incidents.add(event(200s, "crash")));
  CHECK(recoveries(incidents, 300s, {.state = ServiceState::stopped, .stopped_by_command = true}) == 0);
  CHECK(incidents.open().empty());
}

TEST_CASE("giving up is news again once the service has run") {
  Incidents incidents({.recover_after = 30s}, {});
  CHECK(incidents.add(event(0s, "gave_up")));
  CHECK_FALSE(incidents.add(event(1s, "gave_up")));
  CHECK(recoveries(incidents, 2s, {.state = ServiceState::running}) == 0);
  CHECK(incidents.add(event(8s, "gave_up")));
}

TEST_CASE("5xx are news again as an outage, and end only with a good answer") {
  Incidents incidents({.recover_after = 30s}, {});
  logs::Record rise = event(0s, kErrorRate);
  rise.level = logs::Level::warning;
  CHECK(incidents.add(rise));
  CHECK_FALSE(incidents.add(rise));
  rise.level = logs::Level::error;
  CHECK(incidents.add(rise));
  CHECK(recoveries(incidents, 60s, {.answers = api::Answers{20, 10}}) == 0);
  CHECK(recoveries(incidents, 600s, {.answers = api::Answers{20, 10}}) == 0);
  CHECK(recoveries(incidents, 601s, {.answers = api::Answers{21, 10}}) == 1);
}

TEST_CASE("the share of 5xx must rise above the usual, and stays high through a long outage") {
  ErrorRates rates;
  int64_t time_ms = 0;
  // Gives how many samples were newly high, and how many were high at all.
  const auto run = [&](int samples, int64_t requests, int64_t errors) {
    std::pair<int, int> found;
    for (int i = 0; i < samples; ++i) {
      for (const auto& high :
           rates.add({{"web", {.time_ms = time_ms += 10'000, .requests = requests, .errors = errors}}}))
        found = {found.first + high.is_new, found.second + 1};
    }
    return found;
  };
  CHECK(run(4, 1, 1) == std::pair(0, 0));  // too few to tell
  CHECK(run(100, 1000, 40) == std::pair(0, 0));
  CHECK(run(10, 1000, 60) == std::pair(0, 0));  // over 5%, but not twice the usual
  CHECK(run(200, 1000, 500) == std::pair(1, 200));
  CHECK(run(10, 1000, 0) == std::pair(0, 0));
  CHECK(run(10, 1000, 1000).first == 1);
  run(100, 1000, 0);
  CHECK(run(10, 1000, 100).first == 1);
  CHECK(run(10, 1000, 1000).first == 1);  // an outage on top of that
}

}  // namespace
}  // namespace kume::monitor
