#include "catch.h"
#include "core/restart_policy.h"
#include "world.h"

namespace kume::core::test {

using config::Restart;
using Ids = std::vector<WorkerId>;

TEST_CASE("each restart policy meets each kind of exit") {
  struct Row {
    Restart policy;
    Ending how;
    bool restarts;
  };
  for (const Row& row : std::vector<Row>{{Restart::always, ending::Code{0}, true},
                                         {Restart::always, ending::Code{1}, true},
                                         {Restart::always, ending::Signal{9}, true},
                                         {Restart::on_failure, ending::Code{0}, false},
                                         {Restart::on_failure, ending::Code{3}, false},
                                         {Restart::on_failure, ending::Code{1}, true},
                                         {Restart::on_failure, ending::Signal{3}, true},
                                         {Restart::on_failure, ending::Unknown{}, true},
                                         {Restart::never, ending::Code{0}, false},
                                         {Restart::never, ending::Code{1}, false},
                                         {Restart::never, ending::Signal{9}, false}}) {
    World world;
    config::Service web = spec("web");
    web.policy.restart = row.policy;
    web.policy.success_codes = {0, 3};
    world.start(web);
    world.exit(1, row.how);
    CAPTURE(row.policy, row.how.index());
    CHECK(world.running("web").size() == (row.restarts ? 1 : 0));
  }
}

TEST_CASE("a first failure is replaced at once, and further ones wait, doubling up to the cap") {
  World world;
  world.start(spec("web"));
  world.exit(1, 1);
  REQUIRE(world.running("web") == Ids{2});
  for (Duration least = 100ms; least < 10min; least *= 2) {
    world.exit(world.last_id, 1);
    const Duration wait = *world.cluster->deadline() - world.now;
    CHECK(wait >= std::min<Duration>(least, 24s));
    CHECK(wait <= std::min<Duration>(least * 5 / 4, 30s));
    world.pass(wait - 1ms);
    CHECK(world.running("web").empty());
    world.pass(1ms);
  }
  CHECK(world.reported<report::CrashLoop>() == 1);
  world.cooperate();
  world.pass(10s);
  world.exit(world.last_id, 1);
  CHECK(world.running("web").size() == 1);
}

TEST_CASE("max_restarts gives up, and an essential service then ends the cluster with its status") {
  World world;
  config::Service web = spec("web");
  web.policy.backoff.max_restarts = 1;
  web.policy.essential = true;
  world.start(web);
  world.start(spec("other"));
  world.exit(1, 7);
  CHECK_FALSE(world.services().exit_status());
  world.exit(3, ending::Signal{SIGSEGV});
  CHECK(world.services().exit_status() == 128 + SIGSEGV);
  CHECK(world.processes.at(2).signalled);
}

TEST_CASE("a worker that ends with success after some work is replaced at once, and has not failed") {
  World world;
  config::Service queue = spec("queue", 2);
  queue.process.ready = config::Ready::automatic;
  queue.policy.backoff.max_restarts = 1;
  queue.policy.overlap = GENERATE(true, false);
  world.start(queue);
  const auto work = [&] {
    world.pass(300ms);
    for (const WorkerId id : world.running("queue")) world.exit(id, 0);
  };
  for (int round = 0; round < 10; ++round) {
    work();
    REQUIRE(world.running("queue").size() == 2);
  }
  CHECK(world["queue"].slots()[0].failures == 0);
  CHECK(world["queue"].first_try() == FirstTry::succeeded);

  const auto& outcome = world.run(Verb::restart, "queue");
  for (int round = 0; round < 4; ++round) work();
  CHECK(outcome.has_value());
  CHECK(world.reported<report::RolloutDone>() == 1);
  for (const WorkerId id : world.running("queue")) CHECK(world.processes.at(id).generation == 2);
  CHECK(world.reported<report::CrashLoop>() == 0);
}

TEST_CASE("a success that shows no work backs off") {
  World world;
  config::Service web = spec("web");
  web.process.ready = config::Ready::automatic;
  const bool listens = GENERATE(true, false);
  if (listens) web.process.listen.emplace_back();
  world.start(web);
  for (int round = 0; round < kCrashLoop; ++round) {
    if (world.running("web").empty()) world.pass(*world.cluster->deadline() - world.now);
    world.pass(listens ? 500ms : 5ms);
    world.exit(world.last_id, 0);
  }
  CHECK(world.running("web").empty());
  CHECK(world.reported<report::CrashLoop>() == 1);
}

TEST_CASE("a ready worker that ends at once is paced, and a server's canary that does is refused") {
  World world;
  config::Service web = spec("web");
  web.process.listen.emplace_back();
  world.start(web);
  world.ready(1);
  world.exit(1, 0);
  CHECK(world.running("web").empty());
  world.pass(kShortestRun);
  world.ready(2);
  world.run(Verb::restart, "web");
  world.ready(3);
  world.pass(500ms);
  world.exit(3, 0);
  CHECK(world.reported<report::RolloutFailed>() == 1);
  CHECK_FALSE(world.processes.at(2).draining);
}

TEST_CASE("a stop drains, then signals, then kills") {
  World world;
  world.prompt = false;
  world.start(spec("web"));
  const auto& outcome = world.run(Verb::stop, "web");
  const Process& process = world.processes.at(1);
  world.pass(30s - 1ms);
  CHECK((process.draining && !process.signalled));
  world.pass(30s);
  CHECK((process.signalled && !process.killed));
  world.pass(1ms);
  CHECK(process.killed);
  world.exit(1, ending::Signal{SIGKILL});
  CHECK_FALSE(outcome.has_value());
  world.sweep(1);
  world.settle();
  CHECK(outcome.has_value());
}

TEST_CASE("a rollout") {
  World world;
  config::Service web = spec("web", 8);
  web.policy.overlap = GENERATE(true, false);
  CAPTURE(web.policy.overlap);
  world.start(web);
  world.cooperate();
  const auto& outcome = world.run(Verb::restart, "web");
  CHECK(world.processes.at(1).draining != web.policy.overlap);
  if (!web.policy.overlap) {
    CHECK(world.last_id == 8);
    world.exit(1, 0);
  }
  REQUIRE(world.last_id == 9);
  const auto finish = [&] {
    for (int i = 0; i < 20; ++i) world.cooperate();
    REQUIRE(outcome.has_value());
    REQUIRE(world.running("web").size() == 8);
    for (const WorkerId id : world.running("web"))
      CHECK(world.processes.at(id).generation == (!outcome.value().failures.empty() ? 1 : 2));
  };

  SECTION("proves its canary, then goes on in batches") {
    world.pass(5s);
    world.ready(9);
    world.pass(999ms);
    CHECK(world.last_id == 9);
    world.pass(1ms);
    if (web.policy.overlap) CHECK(world.last_id == 11);
    finish();
    CHECK(succeeded(outcome));
  }
  SECTION("fails if the canary dies soon after it is ready") {
    world.ready(9);
    world.pass(300ms);
    world.exit(9, 1);
    finish();
    CHECK(outcome->failures.at(0).exit->last_lines == std::vector<std::string>{"last lines of 9"});
    CHECK(outcome->failures.at(0).restored == world["web"].wanted());
    CHECK(world.processes.contains(1) == web.policy.overlap);
  }
  SECTION("fails if the canary is never ready") {
    world.pass(60s);
    CHECK(world.processes.at(9).signalled);
    finish();
    CHECK(std::get<ending::TimedOut>(outcome->failures.at(0).exit->how).allowed == 1min);
  }
  SECTION("restores the slots that it had taken when a later worker fails") {
    world.ready(9);
    world.pass(1s);
    while (world.last_id == 9) world.cooperate();
    world.exit(world.last_id, 1);
    finish();
    CHECK(!outcome.value().failures.empty());
  }
  SECTION("replaces a crashed old worker with the old release meanwhile") {
    world.exit(5, 1);
    CHECK(world.processes.at(10).generation == 1);
  }
  SECTION("gives way to a stop") {
    world.run(Verb::stop, "web");
    REQUIRE(!outcome.value().failures.empty());
    CHECK(world["web"].state().generation == 1);
  }
}

TEST_CASE("an unhealthy worker stays until its replacement is ready") {
  World world;
  world.start(spec("web"));
  world.cooperate();
  world.send(1, event::TriggeredWatchdog{});
  world.exit(2, 1);
  world.pass(1s);
  CHECK_FALSE(world.processes.at(1).draining);
  world.ready(3);
  CHECK(world.processes.at(1).signalled);
  CHECK(world["web"].state().restarts == std::map<Cause, uint64_t>{{Cause::watchdog, 1}});
}

TEST_CASE("turning unhealthy counts as a failure") {
  World world;
  config::Service web = spec("web");
  web.policy.backoff.max_restarts = 2;
  world.start(web);
  const auto sicken = [&](WorkerId id) {
    world.cooperate();
    world.cooperate();
    world.send(id, event::TriggeredWatchdog{});
  };
  sicken(1);
  sicken(2);
  CHECK(world.last_id == 2);
  world.pass(125ms);
  sicken(3);
  CHECK(world["web"].state().mode == Mode::ended);
}

TEST_CASE("a rollback is waited for, though the slot has crashed before") {
  World world;
  config::Service web = spec("web");
  web.policy.overlap = false;
  world.start(web);
  world.exit(1, 1);
  world.cooperate();
  const auto& outcome = world.run(Verb::restart, "web");
  world.exit(2, 0);
  world.exit(3, 1);
  CHECK_FALSE(outcome.has_value());
  world.ready(4);
  CHECK(outcome->failures.at(0).restored == world["web"].wanted());
}

TEST_CASE("dependencies start in order and side by side, and stop in reverse") {
  World world;
  for (const auto& each :
       {spec("db"), spec("cache"), oneshot("migrate", {"db"}), spec("web", 1, {"migrate"})})
    world.start(each);
  CHECK(world.last_id == 2);
  world.ready(2);
  world.ready(1);
  CHECK(world.running("migrate") == Ids{3});
  world.pass(2h);
  CHECK(world.running("web").empty());
  world.exit(3, 0);
  REQUIRE(world.running("web") == Ids{4});

  world.shut_down();
  CHECK((world.processes.at(4).signalled && world.processes.at(2).signalled));
  CHECK_FALSE(world.processes.at(1).draining);
  world.exit(4, 0);
  CHECK(world.processes.at(1).signalled);
}

TEST_CASE("a oneshot whose end was not seen is not run again") {
  World world;
  config::Service job = oneshot("job");
  job.policy.restart = Restart::on_failure;
  world.start(job);
  world.exit(1, ending::Unknown{});
  world.pass(1h);
  CHECK(world.last_id == 1);
  CHECK_FALSE(world["job"].is_ready());
}

TEST_CASE("a scheduled job runs only when due, never overlaps and is not interrupted") {
  World world;
  config::Service job = oneshot("job");
  job.policy.schedule = "* * * * *";
  world.start(job);
  CHECK(world.last_id == 0);
  for (int minute = 0; minute < 3; ++minute) {
    world.send(event::ScheduleDue{"job"});
    world.pass(1min);
  }
  world.run(Verb::restart, "job");
  CHECK(world.last_id == 1);
  CHECK_FALSE(world.processes.at(1).draining);
  CHECK(world.reported<report::RunSkipped>() == 2);
  world.exit(1, 1);
  CHECK(world.processes.at(2).generation == 2);
}

TEST_CASE("a failed reload leaves a finished job finished") {
  World world;
  world.start(oneshot("job"));
  world.exit(1, 0);
  config::Service next = GENERATE(spec("job"), oneshot("job"));
  next.policy.restart = Restart::on_failure;
  world.outdated = {"job"};
  const auto& outcome = world.reload({next});
  world.exit(2, 1);
  world.cooperate();
  REQUIRE((outcome && !succeeded(outcome)));
  CHECK((world["job"].is_ready() && world["job"].state().mode == Mode::ended));
}

TEST_CASE("a reload whose last service fails undoes the others") {
  World world;
  for (const char* name : {"a", "gone", "b"}) world.start(spec(name));
  world.cooperate();
  world.outdated = {"a", "b"};
  const auto& outcome = world.reload({spec("a", 3), spec("added"), spec("b")});
  for (int i = 0; i < 50 && !outcome.has_value(); ++i) {
    const Ids b = world.running("b");
    if (b.size() == 2) world.exit(b[1], 1);
    world.pass(1s);
    if (world.running("b").size() == 1) world.cooperate();
  }
  REQUIRE((outcome && !succeeded(outcome)));
  CHECK(world.services().find("added") == nullptr);
  CHECK(world.running("gone") == Ids{2});
  CHECK(world.running("b") == Ids{3});
  REQUIRE(world.running("a").size() == 1);
  CHECK(world.processes.at(world.running("a")[0]).generation == 1);
  CHECK(world["a"].spec() == spec("a"));
}

}  // namespace kume::core::test
