#include "proxy/answers.h"

#include "catch.h"
#include "proxy/names.h"

namespace kume::proxy {

TEST_CASE("scaled samples keep their proportions and add up to the answers") {
  CHECK(scaled({3, 0, 1}, 400) == Histogram{300, 0, 100});
  CHECK(scaled({1, 1, 1}, 10) == Histogram{3, 4, 3});
  CHECK(scaled({5, 2}, 7) == Histogram{5, 2});
}

TEST_CASE("answers go to the worker that has the port now, except those from before an adoption") {
  EventLoop loop;
  Answers answers(loop);
  WorkerAnswers last;
  answers.subscribe({[&](const std::string& service, const WorkerAnswers& news) {
    CHECK(service == "my.web");
    last = news;
  }});
  answers.add_instance(1, "/nonexistent");
  const auto read = [&](AnswerCount count) {
    Stats stats;
    stats.services[escaped("my.web")].backends["http"] = {{"port61000", {.answers = count}},
                                                          {"waiting", {.answers = count}}};
    last = {};
    answers.on_stats(1, stats);
    return last;
  };

  answers.set_worker(7, "my.web", {"127.0.0.1", 61000});
  CHECK(read({10, 5}).workers.empty());
  CHECK(last.all.total() == 15);
  CHECK(read({12, 6}).workers.at(7).errors == 1);
  CHECK(read({11, 5}).all.total() == 0);  // an older reading that came late
  answers.set_worker(8, "my.web", {"127.0.0.1", 61000});
  CHECK(read({13, 6}).workers.at(8).total() == 1);
  CHECK(last.workers.size() == 1);
}

}  // namespace kume::proxy
