// The queue of commands, boot, and what the next supervisor makes of both.
#include "catch.h"
#include "world.h"

namespace kume::core::test {

TEST_CASE_METHOD(World, "commands on one service take turns, and a stop cancels those that wait") {
  start(spec("a"));
  start(spec("b"));
  cooperate();
  const auto& first = run(Verb::restart, "a");
  const auto& second = run({.verb = Verb::scale, .services = {"a"}, .number = 3});
  CHECK(succeeded(run({.verb = Verb::scale, .services = {"b"}, .number = 1})));
  CHECK(running("a").size() == 2);
  run(Verb::stop, "a");
  CHECK(first->failures.at(0).kind == Failure::Kind::service_stopped);
  CHECK(second->failures.at(0).kind == Failure::Kind::cancelled_by_stop);
  CHECK(exit_status(*run(Verb::start, "c")) == ExitStatus::bad_input);
}

TEST_CASE_METHOD(World, "a restart that cuts a request says so in its status") {
  start(spec("web"));
  ready(1);
  const auto& outcome = run(Verb::restart, "web");
  ready(2);
  pass(1s);
  prompt = false;
  exit(1, 0);
  send(1, event::Swept{{.requests = 1, .streams = 2, .idle = 4}});
  CHECK(outcome->connections_cut == 3);
  CHECK(exit_status(*outcome) == ExitStatus::done_with_losses);
}

TEST_CASE_METHOD(World, "the next supervisor finishes a command, or undoes it") {
  start(spec("a"));
  start(spec("b"));
  cooperate();
  std::vector next{spec("a"), spec("b")};
  for (config::Service& each : next) each.process.command.line = "v2";
  outdated = {"a", "b"};
  const auto& outcome = reload(next);
  const bool fails = GENERATE(true, false);
  for (int round = 0; round < 20 && !outcome; ++round) {
    replace_supervisor();
    const auto b = running("b");
    fails&& b.size() == 2 ? exit(b[1], 1) : cooperate();
    pass(1s);
  }
  REQUIRE(outcome);
  CHECK(succeeded(outcome) != fails);
  for (const char* name : {"a", "b"}) {
    CHECK((*this)[name].spec().process.command.line == (fails ? "v1" : "v2"));
    CHECK(processes.at(running(name).at(0)).generation == (fails ? 1 : 2));
  }
}

TEST_CASE_METHOD(World, "a service that cannot be prepared at boot holds up no other, and is tried again") {
  broken = {"web"};
  send(event::Booted{{.services = {spec("web"), spec("db")}}});
  CHECK((running("web").empty() && running("db").size() == 1));
  pass(10s);
  CHECK(reported<report::CannotStart>() == 1);
  broken.clear();
  pass(kBootRetry);
  CHECK(processes.at(running("web").at(0)).generation == 1);
}

}  // namespace kume::core::test
