#include "drill/traffic.h"

#include <algorithm>

namespace kume::drill {
namespace {

using namespace std::chrono_literals;

// It holds the load to 4,000 requests a second at most.
constexpr auto kPause = 2ms;

}  // namespace

Traffic::Traffic(const Target& target, bool keep_alive) {
  for (int index = 0; index < kClients; ++index) {
    threads_.emplace_back(&Traffic::run, this, target, keep_alive && index % 2 == 1);
  }
}

Traffic::~Traffic() {
  stopping_ = true;
  give_up_ = Clock::now();
}

RequestTotals Traffic::finish() {
  stopping_ = true;
  give_up_ = Clock::now() + kAnswerTimeout;
  threads_.clear();
  return std::move(totals_);
}

void Traffic::run(const Target& target, bool keep_alive) {
  Requester client(target, keep_alive, give_up_);
  for (; !stopping_; std::this_thread::sleep_for(kPause)) {
    Attempt attempt = client.get();
    const std::lock_guard lock(mutex_);
    ++totals_.sent;
    totals_.worst_latency = std::max(totals_.worst_latency, attempt.latency);
    if (attempt.kind != AttemptKind::answered) totals_.lost.push_back(std::move(attempt));
  }
}

}  // namespace kume::drill
