#include "store/store.h"

#include <semaphore>
#include <thread>

#include "catch.h"

using namespace kume;
using namespace kume::store;
using namespace std::chrono_literals;

namespace {

// A real back end whose commits wait for permission.
struct Gate final : Backend {
  StoreResult<std::vector<Outcome>> run(std::span<const Operation> batch, TimePoint /*deadline*/) override {
    entered.release();
    permits.acquire();
    sizes.push_back(batch.size());
    return inner->run(batch, TimePoint::max());
  }

  std::unique_ptr<Backend> inner = *make_backend("sqlite::memory:", 1s);
  std::counting_semaphore<> entered{0};
  std::counting_semaphore<> permits{0};
  std::vector<size_t> sizes;
};

struct Bench {
  explicit Bench(Duration timeout) : store(loop, std::unique_ptr<Backend>(gate), timeout) {}

  void add(const std::string& key, int64_t number) {
    store.submit(
        {.kind = Operation::Kind::kAdd, .key = key, .number = number},
        [this](const StoreResult<Outcome>& outcome) { counts.push_back(outcome ? outcome->count : -1); });
  }
  void begin_commit() {
    loop.run_once();
    gate->entered.acquire();
  }
  void run_until(size_t answers) {
    while (counts.size() < answers) loop.run_once();
  }

  EventLoop loop;
  Gate* gate = new Gate;
  Store store;
  std::vector<int64_t> counts;
};

}  // namespace

TEST_CASE("what comes during one commit shares the next, and additions to one counter merge") {
  Bench bench(1h);
  bench.add("a", 1);
  bench.begin_commit();
  for (const int64_t number : {1, 10, 100}) bench.add("a", number);
  bench.add("b", 5);
  bench.add("a", 1);
  CHECK(bench.counts.empty());
  bench.gate->permits.release(2);
  bench.run_until(6);
  CHECK(bench.counts == std::vector<int64_t>{1, 2, 12, 112, 5, 113});
  CHECK(bench.gate->sizes == std::vector<size_t>{1, 3});
}

TEST_CASE("a caller hears once, by the deadline, and what never reached the back end is not carried out") {
  Bench bench(300ms);
  bench.add("a", 1);
  bench.begin_commit();
  bench.add("a", 10);
  bench.run_until(2);
  bench.gate->permits.release(2);
  while (!bench.store.idle()) bench.loop.run_once();
  bench.add("a", 100);
  bench.run_until(3);
  CHECK(bench.counts == std::vector<int64_t>{-1, -1, 101});
}

TEST_CASE("a handler that blocks the loop times no operation out") {
  Bench bench(500ms);
  bench.gate->permits.release();
  bench.loop.post([&] {
    bench.add("a", 1);
    std::this_thread::sleep_for(600ms);
  });
  bench.run_until(1);
  CHECK(bench.counts == std::vector<int64_t>{1});
}
