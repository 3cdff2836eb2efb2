// `after`: order without dependence.
#include "catch.h"
#include "world.h"

using namespace kume;
using namespace kume::core;
using namespace kume::core::test;

namespace {

config::Service after(const std::string& name, const std::string& earlier) {
  config::Service service = spec(name);
  service.policy.after = {earlier};
  return service;
}

}  // namespace

TEST_CASE_METHOD(World, "a service starts when the one before it is ready or has failed") {
  start(spec("a"));
  start(after("b", "a"));
  start(after("c", "b"));
  CHECK(services().obstacle((*this)["b"])->name() == "a");
  CHECK(processes.size() == 1);
  SECTION("ready") { ready(running("a")[0]); }
  SECTION("failed") { exit(running("a")[0], 1); }
  SECTION("timed out") {
    pass(60s);
    exit(running("a")[0], 0);
  }
  SECTION("stopped") { run(Verb::stop, "a"); }
  CHECK(running("b").size() == 1);
  CHECK(running("c").empty());
}

TEST_CASE_METHOD(World, "a service does not wait for one that is held up by a failed dependency") {
  start(spec("db"));
  start(spec("web", 1, {"db"}));
  start(after("proxy", "web"));
  CHECK(running("proxy").empty());
  exit(running("db")[0], 1);
  CHECK(running("web").empty());
  CHECK(running("proxy").size() == 1);
}

TEST_CASE_METHOD(World, "a reload keeps the order, and starts nothing for its sake") {
  config::Service manual = spec("manual");
  manual.policy.autostart = false;
  const auto& added = reload({manual, after("a", "manual"), after("b", "a")});
  CHECK(processes.size() == 1);
  ready(running("a").at(0));
  ready(running("b").at(0));
  CHECK(succeeded(added));

  const auto& reversed = reload({manual, spec("b"), after("a", "b")});
  CHECK(succeeded(reversed));
  shut_down();
  CHECK(processes.at(running("a").at(0)).signalled);
  CHECK_FALSE(processes.at(running("b").at(0)).signalled);
}

TEST_CASE_METHOD(World, "a scheduled run is not skipped while the service before it starts") {
  config::Service job = oneshot("job");
  job.policy.schedule = "@daily";
  job.policy.after = {"web"};
  start(job);
  start(spec("web"));
  send(event::ScheduleDue{"job"});
  settle();
  CHECK(running("job").size() == 1);
}

TEST_CASE_METHOD(World, "a long chain starts in order and stops in reverse") {
  constexpr int kCount = 300;
  start(spec("0"));
  for (int i = 1; i < kCount; ++i) start(after(std::to_string(i), std::to_string(i - 1)));
  for (int i = 0; i < kCount; ++i) {
    REQUIRE(std::ssize(processes) == i + 1);
    ready(running(std::to_string(i)).at(0));
  }
  shut_down();
  for (int i = kCount - 1; i >= 0; --i) {
    REQUIRE(std::ranges::count_if(processes, [](const auto& each) { return each.second.signalled; }) == 1);
    const WorkerId id = running(std::to_string(i)).at(0);
    REQUIRE(processes.at(id).signalled);
    exit(id, 0);
  }
  CHECK(cluster->has_finished());
}
