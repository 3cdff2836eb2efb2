// `deploy`, `rollback`, `batch`, `--parallel`, and commands that pass one another.
#include "catch.h"
#include "world.h"

namespace kume::core::test {
namespace {

struct Stack : World {
  Stack() {
    config::Service queue = spec("queue", 2);
    queue.policy.overlap = false;
    config::Service report = oneshot("report");
    report.policy.schedule = "@daily";
    send(event::Booted{{.services = {oneshot("migrate"), spec("web", 2, {"migrate"}), queue, report}}});
    cooperate();
    cooperate();
  }

  const std::optional<Outcome>& move(Verb verb, int generation = 0) {
    Move everything{"/current", "/releases/2"};
    for (const auto& [name, service] : services().all()) everything.services[name] = generation;
    send(event::Commanded{++last_command, {.verb = verb}, everything});
    return outcomes[last_command];
  }

  // The queue's old workers never end.
  void go_on(int seconds, bool busy_queue = false) {
    for (int i = 0; i < seconds; ++i, pass(1s)) {
      for (const auto& [id, process] : std::map(processes)) {
        if (!processes.contains(id) || (busy_queue && process.service == "queue")) continue;
        process.signalled || (*this)[process.service].policy().oneshot ? exit(id, 0) : ready(id);
      }
    }
  }

  std::set<int> generations() const {
    std::set<int> found;
    for (const auto& [name, service] : services().all()) found.insert(service.state().generation);
    for (const auto& [id, process] : processes) found.insert(process.generation);
    return found;
  }
};

}  // namespace

TEST_CASE_METHOD(Stack, "a deploy runs the oneshots first, moves jobs unrun, and waits out the probation") {
  const auto& outcome = move(Verb::deploy);
  CHECK(running("migrate").size() == 1);
  CHECK(running("web").size() == 2);
  go_on(20);
  CHECK(generations() == std::set{2});
  CHECK_FALSE(outcome);
  CHECK(succeeded(run({.verb = Verb::scale, .services = {"web"}, .number = 2})));
  go_on(20);
  CHECK(succeeded(outcome));
  CHECK_FALSE((*this)["report"].slots()[0].last_exit);
}

TEST_CASE_METHOD(Stack, "one service that fails on probation takes the whole deploy back") {
  const auto& outcome = move(Verb::deploy);
  go_on(15);
  for (int crash = 0; crash < 2; ++crash, pass(1s)) exit((*this)["queue"].slots()[1].current->id, 1);
  if (GENERATE(false, true)) replace_supervisor();
  go_on(10);
  CHECK(outcome->failures.size() == 1);
  CHECK(outcome->failures.at(0).service == "queue");
  CHECK(generations() == std::set{1});
}

TEST_CASE_METHOD(Stack, "a failed migration changes nothing") {
  const auto before = running("web");
  const auto& outcome = move(Verb::deploy);
  exit(running("migrate").at(0), 1);
  CHECK(outcome->failures.at(0).kind == Failure::Kind::job_failed);
  CHECK(generations() == std::set{1});
  CHECK(running("web") == before);
  CHECK((*this)["migrate"].is_ready());
}

TEST_CASE_METHOD(Stack, "a rollback interrupts a deploy at any moment, and runs no oneshot") {
  const auto& deployed = move(Verb::deploy);
  go_on(GENERATE(range(0, 12)));
  const WorkerId last = last_id;
  const auto& rolled_back = move(Verb::rollback, 1);
  go_on(6);
  CHECK(deployed->failures.at(0).kind == Failure::Kind::interrupted_by_rollback);
  CHECK(succeeded(rolled_back));
  CHECK_FALSE(generations().contains(2));
  CHECK((*this)["web"].state().generation == 1);
  CHECK((*this)["migrate"].slots()[0].last_exit->worker <= last);
}

TEST_CASE_METHOD(Stack, "no command waits behind the drain of another service") {
  const auto& first = GENERATE(false, true) ? run({.verb = Verb::restart, .all = true})
                                            : run({.verb = Verb::restart, .services = {"queue", "web"}});
  go_on(6, true);
  const auto& second = run({.verb = Verb::restart, .services = {"queue"}});
  const auto& third = run(Verb::restart, "web");
  go_on(6, true);
  CHECK(succeeded(third));
  CHECK_FALSE(first);
  go_on(20);
  CHECK(succeeded(first));
  CHECK(succeeded(second));
}

TEST_CASE_METHOD(World, "a restart does not wait for the last one's old workers") {
  start(spec("web"));
  cooperate();
  const auto& first = run(Verb::restart, "web");
  ready(2);
  pass(1s);
  const auto& second = run(Verb::restart, "web");
  ready(3);
  pass(1s);
  exit(1, 0);
  CHECK(succeeded(first));
  exit(2, 0);
  CHECK(succeeded(second));
}

TEST_CASE_METHOD(World, "after the canary, a batch of slots is replaced at a time") {
  const auto [batch, slots] =
      GENERATE(table<config::Batch, size_t>({{{25, true}, 2}, {{3, false}, 3}, {{100, true}, 7}}));
  config::Service web = spec("web", 8);
  web.policy.batch = batch;
  start(web);
  cooperate();
  run(Verb::restart, "web");
  CHECK(last_id == 9);
  ready(9);
  pass(1s);
  CHECK(last_id == 9 + slots);
}

TEST_CASE_METHOD(World, "with batch: all, no old queue worker takes a job while the canary is tried") {
  config::Service queue = spec("queue", 4);
  queue.policy.overlap = false;
  queue.policy.batch = {100, true};
  start(queue);
  cooperate();
  run(Verb::restart, "queue");
  cooperate();
  REQUIRE(running("queue") == std::vector<WorkerId>{5});
  const bool passes = GENERATE(false, true);
  passes ? ready(5) : exit(5, 1);
  pass(1s);
  CHECK(running("queue").size() == 4);
  CHECK(processes.at(last_id).generation == (passes ? 2 : 1));
}

TEST_CASE_METHOD(World, "a parallel restart holds back only what depends on another") {
  send(event::Booted{
      {.services = {spec("a"), spec("b"), spec("between", 1, {"a"}), spec("c", 1, {"between"})}}});
  for (int round = 0; round < 3; ++round) cooperate();
  const auto& outcome = run({.verb = Verb::restart, .services = {"a", "b", "c"}, .parallel = true});
  CHECK(running("a").size() + running("b").size() == 4);
  CHECK(running("c").size() == 1);
  for (int round = 0; round < 3; ++round, pass(1s)) cooperate();
  CHECK(succeeded(outcome));
}

TEST_CASE_METHOD(World, "one worker can be restarted, stopped and started") {
  start(spec("web", 3));
  cooperate();
  const auto& restarted = run({.verb = Verb::restart, .services = {"web"}, .slot = 1});
  CHECK_FALSE(processes.at(2).draining);
  ready(4);
  exit(2, 0);
  CHECK(succeeded(restarted));
  const auto& stopped = run({.verb = Verb::stop, .services = {"web"}, .slot = 2});
  exit(3, 0);
  CHECK(succeeded(stopped));
  pass(1min);
  CHECK(running("web") == std::vector<WorkerId>{1, 4});
  run(Verb::start, "web");
  CHECK(running("web").size() == 3);
}

}  // namespace kume::core::test
