// Judging a release by its answers, its health and its crashes.
#include <random>

#include "catch.h"
#include "world.h"

namespace kume::core::test {
namespace {

struct Site : World {
  void open(int workers, const std::function<void(config::Service&)>& change = [](auto&) {}) {
    config::Service web = spec("web", workers);
    web.process.listen.emplace_back();
    change(web);
    start(web);
    cooperate();
  }

  // One request goes to a random worker that takes any. It gives whether that was answered with a 5xx.
  bool request() {
    std::vector<WorkerId> serving;
    for (const auto& [id, process] : processes) {
      if (process.admitted && !process.draining && !process.ended) serving.push_back(id);
    }
    const WorkerId id = serving.at(random() % serving.size());
    const double share = std::max(everywhere, failing[processes.at(id).generation]);
    const bool error = std::bernoulli_distribution(share)(random);
    send(id, event::Answered{1, error ? 1U : 0U});
    return error;
  }

  // Gives the number of errors.
  int serve(Duration time, int per_tenth = 10) {
    int errors = 0;
    for (const TimePoint end = now + time; now < end; pass(100ms)) {
      cooperate();
      for (int i = 0; i < per_tenth; ++i) errors += request() ? 1 : 0;
    }
    return errors;
  }

  const ServiceState& state() const { return (*this)["web"].state(); }
  WorkerId newest() const { return running("web").back(); }

  std::mt19937_64 random{1};
  std::map<int, double> failing;  // by generation
  double everywhere = 0;
};

}  // namespace

TEST_CASE("a release that answers only 500 is refused within 20 errors") {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    Site site;
    site.random.seed(seed);
    site.open(1 << seed % 4);
    site.failing = {{2, 1.0}};
    const auto& outcome = site.run(Verb::restart, "web");
    CHECK(site.serve(5s, 30) <= 20);
    REQUIRE(outcome);
    CHECK(outcome->failures.at(0).exit->is<ending::TooManyErrors>());
    CHECK(site.state().generation == 1);
  }
}

TEST_CASE("background errors condemn none of 200 good releases") {
  int rollbacks = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Site site;
    site.random.seed(seed);
    site.open(1 << seed % 3, [](config::Service& web) { web.policy.probation = 5s; });
    site.everywhere = std::array{0.02, 0.02, 0.1, 0.3}[seed / 3 % 4];
    site.run(Verb::restart, "web");
    site.serve(7s, 5);
    rollbacks += site.state().rollouts_failed;
  }
  CHECK(rollbacks == 0);
}

TEST_CASE("an outage condemns nothing, whenever it begins and ends") {
  for (int begins = 0; begins < 25; begins += 2) {
    for (const Duration lasts : {300ms, 2000ms, 9000ms}) {
      CAPTURE(begins, lasts.count());
      Site site;
      site.open(1 + begins % 3);
      const auto& outcome = site.run(Verb::restart, "web");
      site.serve(begins * 100ms);
      site.everywhere = 1;
      site.serve(lasts, 3);
      site.everywhere = 0;
      site.serve(4s, 3);
      CHECK(succeeded(outcome));
      CHECK(site.state().generation == 2);
      CHECK(site.state().rollouts_failed == 0);
    }
  }
}

TEST_CASE_METHOD(Site, "a release that starts to fail on probation is rolled back") {
  open(4);
  const auto& outcome = run(Verb::restart, "web");
  serve(5s);
  REQUIRE(succeeded(outcome));
  failing[2] = GENERATE(1.0, 0.3);
  serve(6s);
  CHECK(state().generation == 1);
  CHECK(state().rejection->exit.is<ending::TooManyErrors>());
  CHECK(reported<report::RolledBack>() == 1);
  CHECK(serve(1s) == 0);
}

TEST_CASE("at one request in three seconds, only a release that is at fault goes") {
  const bool outage = GENERATE(false, true);
  for (uint64_t seed = 0; seed < 20; ++seed) {
    CAPTURE(outage, seed);
    Site site;
    site.random.seed(seed);
    site.open(1);
    site.run(Verb::restart, "web");
    site.serve(2s, 0);
    (outage ? site.everywhere : site.failing[2]) = 1;
    for (int round = 0; round < 20; ++round) {
      site.serve(100ms, 1);
      site.serve(2900ms, 0);
    }
    CHECK(site.state().generation == (outage ? 2 : 1));
  }
}

TEST_CASE_METHOD(Site, "a burst of errors on a quiet site condemns nothing") {
  open(2);
  run(Verb::restart, "web");
  serve(5s, 1);
  everywhere = 1;
  serve(100ms, 15);
  everywhere = 0;
  const int requests = GENERATE(0, 1);
  for (int round = 0; round < 6; ++round) {
    serve(3s, 0);
    serve(100ms, requests);
  }
  CHECK(reported<report::Acquitted>() == 1);
  CHECK(state().generation == 2);
}

TEST_CASE_METHOD(Site, "after its probation a release stays") {
  open(2);
  run(Verb::restart, "web");
  serve(33s, 1);
  failing[2] = 1;
  serve(3s);
  CHECK(state().generation == 2);
  CHECK(reported<report::Suspected>() == 0);
}

TEST_CASE_METHOD(Site, "one SIGKILL condemns nothing, but crashes on probation do") {
  open(1);
  const auto& outcome = run(Verb::restart, "web");
  exit(newest(), ending::Signal{SIGKILL});
  serve(3s);
  REQUIRE(succeeded(outcome));
  exit(newest(), ending::Signal{SIGKILL});
  serve(3s);
  CHECK(reported<report::Suspected>() == 0);

  exit(newest(), 1);
  pass(1s);
  cooperate();
  replace_supervisor();
  exit(newest(), 1);
  pass(1s);
  for (int round = 0; round < 4; ++round, pass(1s)) cooperate();
  CHECK(state().generation == 1);
  CHECK(state().rejection->generation == 2);
}

TEST_CASE_METHOD(Site, "a release that crashes stays if the previous one crashes too") {
  open(1);
  run(Verb::restart, "web");
  serve(3s);
  for (int round = 0; round < 4; ++round, pass(300ms)) {
    for (const WorkerId id : running("web")) exit(id, 1);
  }
  CHECK(reported<report::Acquitted>() > 0);
  CHECK(state().generation == 2);
  CHECK_FALSE(state().rejection);
}

TEST_CASE_METHOD(Site, "the canary gets no users until it has passed its health probe") {
  open(2, [](config::Service& web) { web.policy.health = {.interval = 10s, .failures = 3}; });
  const auto& outcome = run(Verb::restart, "web");
  const WorkerId canary = newest();
  send(canary, event::SaidReady{});
  const auto fail = [&](int status) {
    processes.at(canary).probe.reset();
    send(canary, event::ProbeEnded{ProbePurpose::readiness, event::ProbeEnded::Verdict::failed, "", status});
    CHECK_FALSE(processes.at(canary).admitted);
    pass(1s);
  };
  SECTION("it has time to warm up") {
    for (int second = 0; second < 9; ++second) fail(503);
    replace_supervisor();
    answer_probe(canary, true);
    CHECK(processes.at(canary).admitted);
  }
  SECTION("but not to answer 500") {
    for (int second = 0; second < 3; ++second) fail(500);
    cooperate();
    CHECK(outcome->failures.at(0).exit->is<ending::FailedProbe>());
  }
}

}  // namespace kume::core::test
