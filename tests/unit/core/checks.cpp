// Readiness, health probes, the watchdog and the memory limit.
#include "catch.h"
#include "world.h"

namespace kume::core::test {
namespace {

config::Service server(config::Ready ready) {
  config::Service web = spec("web");
  web.process.listen.emplace_back();
  web.process.ready = ready;
  if (ready == config::Ready::probe) web.process.ready_probe = {.interval = 1s, .timeout = 1s};
  return web;
}

}  // namespace

TEST_CASE_METHOD(World, "a worker with no listener is ready after min_uptime") {
  config::Service queue = spec("queue");
  queue.process.ready = config::Ready::automatic;
  start(queue);
  pass(999ms);
  CHECK_FALSE((*this)["queue"].is_ready());
  pass(1ms);
  CHECK((*this)["queue"].is_ready());
}

TEST_CASE_METHOD(World, "a worker with the library is ready when it accepts, however long it has run") {
  start(server(config::Ready::automatic));
  pass(30s);
  send(1, event::SaidReady{});
  CHECK_FALSE((*this)["web"].is_ready());
  send(1, event::Accepting{});
  CHECK((*this)["web"].is_ready());
}

TEST_CASE_METHOD(World, "a worker is admitted only when its ready probe has passed") {
  start(server(config::Ready::probe));
  send(1, event::Accepting{});
  send(1, event::SaidReady{});
  answer_probe(1, false);
  pass(19ms);
  CHECK_FALSE(processes.at(1).probe);
  pass(1ms);
  pass(20s);
  answer_probe(1, false);
  pass(1s);  // the pause has grown, but not beyond the interval
  CHECK_FALSE(processes.at(1).admitted);
  answer_probe(1, true);
  CHECK((processes.at(1).admitted && (*this)["web"].is_ready()));
}

TEST_CASE_METHOD(World, "a blocked probe admits its worker only if no other serves") {
  start(server(config::Ready::probe));
  send(1, event::ProbeBlocked{});
  CHECK((processes.at(1).admitted && !(*this)["web"].is_ready()));
  ready(1);
  run(Verb::restart, "web");
  send(2, event::ProbeBlocked{});
  CHECK_FALSE(processes.at(2).admitted);
}

TEST_CASE_METHOD(World, "health probes count failures in a row") {
  config::Service web = spec("web");
  web.policy.health = {.interval = 2s, .failures = 2};
  start(web);
  pass(10s);
  CHECK_FALSE(processes.at(1).probe);
  ready(1);
  for (const bool passed : {false, true, false, false}) {
    CHECK(last_id == 1);
    pass(2s);
    answer_probe(1, passed);
  }
  ready(2);
  CHECK((*this)["web"].state().restarts == std::map<Cause, uint64_t>{{Cause::health, 1}});
}

TEST_CASE_METHOD(World, "the watchdog is missed only if no message was waiting") {
  config::Service web = spec("web");
  web.process.watchdog = 3s;
  start(web);
  ready(1);
  now += 3s;
  const auto actions = cluster->step({}, now).actions;
  REQUIRE(std::holds_alternative<action::ReadNotifications>(std::get<action::OnWorker>(actions.at(0)).what));
  push(1, event::FedWatchdog{});
  send(1, event::NotificationsRead{});
  pass(2999ms);
  CHECK(last_id == 1);
  pass(1ms);
  CHECK((*this)["web"].slots()[0].current->unhealthy == Cause::watchdog);
}

TEST_CASE_METHOD(World, "a reload's memory limit applies to workers that run the same program") {
  config::Service web = spec("web");
  start(web);
  ready(1);
  processes.at(1).memory = 200;
  web.policy.max_memory = 100;
  const bool same_program = GENERATE(true, false);
  if (!same_program) {
    web.process.command.line = "v2";
    outdated = {"web"};
  }
  reload({web});
  pass(5s);
  CHECK((*this)["web"].slots()[0].current->unhealthy.has_value() == same_program);
}

}  // namespace kume::core::test
