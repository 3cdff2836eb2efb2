#include "api/wire.h"

#include "catch.h"

namespace kume::api {
namespace {

using namespace std::chrono_literals;

// As 0.1.1 writes /durum.
constexpr std::string_view kOld =
    R"({"supervisor":{"pid":7,"keeper_pid":8,"version":"0.1.1","uptime_s":12.3,"state":"running","upgrades":1,)"
    R"("events":9},"services":[{"name":"web","state":"degraded","listen":["127.0.0.1:80"],"protocols":["http"],)"
    R"("respawns":true,"queued":2,"note":"n","as_configured":false,"ready":true,"configured":1,"wanted":2,)"
    R"("stopped_by_command":false,"oneshot":false,"generation":3,"next_run":"2027-01-02T06:55:23.000000Z",)"
    R"("rollout":{"stage":"rolling_back","generation":4,"done":1,"total":2},"dropped_lines":5,"workers":[)"
    R"({"slot":0,"pid":10,"state":"ready","generation":3,"restarts":1,"uptime_s":0.7,"cpu_percent":12.5,)"
    R"("rss_bytes":4096,"last_exit":{"code":null,"signal":"SIGKILL","reason":"was killed","ago_s":1.5},)"
    R"("failures":1,"retry_in_s":null,"blocked":true,"figures":{"requests":6,"connections":2,)"
    R"("loop_lag_ms":0.3,"pool_queue":1,"busy_ms":250.0}}]}]})"
    "\n";

TEST_CASE("a status from 0.1.1 is read, and written back with only additions") {
  const Result<Status> status = parse_status(kOld);
  REQUIRE(status);
  CHECK(status->supervisor.uptime == 12300ms);
  CHECK(status->services.at(0).state == ServiceState::degraded);
  CHECK(status->services.at(0).ready_pids() == std::map<int, int>{{0, 10}});
  std::string expected(kOld);
  expected.insert(expected.find(R"(},"failures")"), R"(,"kind":"unknown")");
  expected.insert(expected.find(R"("dropped_lines")"), R"("release":null,"proxy":null,"answers":null,)");
  expected.insert(expected.find(R"("workers")"), R"("restarts_by_reason":{},"cpu_ms":0.0,)");
  expected.insert(expected.find(R"("workers")"), R"("throttled_ms":0.0,"tasks_refused":0,)");
  expected.insert(expected.find(R"(},"services")"), R"(,"last_seen":null)");
  expected.insert(expected.rfind("}]}]}"), R"(,"port":null,"exposed":false,"resources":null)");
  CHECK(status_json(*status, false) == expected);
}

TEST_CASE("paths and log text are only in the full status") {
  const ExitInfo exit{.summary = "secret", .detail = "secret", .last_lines = {"secret"}, .hint = "secret"};
  const Status status{.supervisor = {.config = "secret"}, .services = {{.workers = {{.last_exit = exit}}}}};
  CHECK(status_json(status, false).find("secret") == std::string::npos);
  const Result<Status> full = parse_status(status_json(status, true));
  REQUIRE(full);
  CHECK(full->supervisor.config == "secret");
  CHECK(full->services.at(0).workers.at(0).last_exit->last_lines == exit.last_lines);
}

TEST_CASE("a later version's status is read, with its text made safe for a terminal") {
  const auto status =
      parse_status(R"({"supervisor":{"new":1},"services":[{"state":"novel","note":"\u001b"}]})");
  REQUIRE(status);
  CHECK(status->services.at(0).state == ServiceState::unknown);
  CHECK(status->services.at(0).note == "\\x1b");
}

TEST_CASE("what is not a status or an outcome is refused") {
  for (const char* bad : {"", "[]", "{}", R"({"supervisor":{"pid":"7"}})"}) {
    CHECK(!parse_status(bad));
    CHECK(!parse_progress_or_outcome(bad));
  }
}

}  // namespace
}  // namespace kume::api
