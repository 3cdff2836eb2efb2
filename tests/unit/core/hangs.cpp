// Judging a release by the requests that it does not answer.
#include "catch.h"
#include "world.h"

namespace kume::core::test {
namespace {

// Worker 1 is of the old release, and worker 2 is the canary.
struct Canary : World {
  const std::optional<Outcome>& restart(uint32_t old_waiting = 0, Duration slowest = 50ms) {
    config::Service web = spec("web");
    web.process.listen.emplace_back();
    web.policy.start_timeout = 60s;
    start(web);
    cooperate();
    const auto& outcome = run(Verb::restart, "web");
    push(1, event::Answered{1000, 0, true});
    send(1, event::Unanswered{old_waiting, old_waiting, 0, true, slowest});
    waiting[1] = old_waiting;
    cooperate();
    return outcome;
  }

  void ask(WorkerId id, int requests) { push(id, event::Unanswered{requests, waiting[id] += requests}); }

  // Calls `traffic` ten times a second.
  void serve(Duration time, const std::function<void()>& traffic = [] {}) {
    for (const TimePoint end = now + time; now < end; pass(100ms)) {
      cooperate();
      traffic();
      for (const WorkerId id : running("web")) ask(id, 0);
      settle();
    }
  }

  const ServiceState& state() const { return (*this)["web"].state(); }

  std::map<WorkerId, uint32_t> waiting;
};

}  // namespace

TEST_CASE_METHOD(Canary, "a canary that is stuck on its first request replaces no worker") {
  const auto& outcome = restart();
  ask(2, 1);
  serve(9900ms);
  CHECK_FALSE((outcome || processes.at(1).draining));
  serve(500ms);
  CHECK(outcome->failures.at(0).exit->is<ending::Unanswered>());
}

TEST_CASE_METHOD(Canary, "a canary whose clients give up is refused") {
  restart();
  serve(11s, [&] {
    if (processes.contains(2)) push(2, event::Unanswered{1});
  });
  CHECK(state().rejection->exit.is<ending::Unanswered>());
}

TEST_CASE_METHOD(Canary, "a canary may be as slow to warm up as the old release was") {
  const auto [slowest, cold] = GENERATE(std::pair(0s, 9s), std::pair(20s, 30s));
  const auto& outcome = restart(0, slowest);
  ask(2, 50);
  serve(cold);
  ask(2, -50);
  push(2, event::Answered{50});
  serve(1s);
  CHECK(succeeded(outcome));
}

TEST_CASE_METHOD(Canary, "one client that gives up on a quiet site condemns nothing") {
  const auto& outcome = restart();
  send(2, event::Unanswered{1});
  pass(11s);
  serve(1s);
  CHECK(succeeded(outcome));
}

TEST_CASE_METHOD(Canary, "long polls that move to the new release neither delay nor condemn it") {
  const auto& outcome = restart(100);
  ask(2, 5);
  serve(1500ms);
  CHECK(succeeded(outcome));
  ask(2, 95);
  serve(40s);
  CHECK(reported<report::Suspected>() == 0);
}

TEST_CASE_METHOD(Canary, "a hang on probation is rolled back, unless the previous release hangs too") {
  const bool outage = GENERATE(false, true);
  restart();
  serve(25s, [&] { push(2, event::Answered{5}); });
  serve(22s, [&] {
    for (const WorkerId id : running("web")) id == 2 || outage ? ask(id, 1) : push(id, event::Answered{1});
  });
  CHECK(reported<report::Suspected>() == 1);
  CHECK(state().generation == (outage ? 2 : 1));
}

TEST_CASE_METHOD(Canary, "a release on which every client waits has until the comparison ends to answer") {
  const bool answers = GENERATE(false, true);
  restart();
  serve(5s, [&] { push(2, event::Answered{5}); });
  ask(2, 8);
  serve(32s);
  CHECK(state().generation == 2);
  if (answers) {
    ask(2, -8);
    push(2, event::Answered{8});
  }
  serve(6s);
  CHECK(state().generation == (answers ? 2 : 1));
}

TEST_CASE_METHOD(Canary, "an outage that holds up both releases' few clients is blamed on neither") {
  restart();
  serve(5s, [&] { push(2, event::Answered{5}); });
  ask(2, 8);
  serve(15s);
  ask(3, 1);
  serve(30s);
  CHECK(reported<report::Acquitted>() == 1);
  CHECK(state().generation == 2);
}

TEST_CASE_METHOD(Canary, "one request that waits counts only against a release that has answered no other") {
  const bool answers = GENERATE(false, true);
  restart();
  serve(5s);
  ask(2, 1);
  serve(5s);
  if (answers) push(2, event::Answered{1});
  serve(35s);
  CHECK(state().generation == (answers ? 2 : 1));
}

}  // namespace kume::core::test
