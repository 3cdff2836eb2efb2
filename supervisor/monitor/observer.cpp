#include "monitor/observer.h"

#include <malloc.h>

#include <algorithm>

#include "common/thread.h"

namespace kume::monitor {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongestSilence = 30s;
constexpr int kSamplesPerFlush = 5;

// Longer for a large cluster, so that the cost of sampling stays about the same.
Duration sample_interval(const api::Status* status) {
  size_t workers = 0;
  for (size_t i = 0; status != nullptr && i < status->services.size(); ++i)
    workers += status->services[i].workers.size();
  return std::clamp<Duration>(workers * 50ms, 2s, 30s);
}

// The monitor's own events quote nothing that needs the token.
logs::Record as_public(logs::Record event) {
  event.public_message = event.text;
  return event;
}

}  // namespace

Result<> Observer::start() {
  KUME_TRY(start_thread(&Observer::follow_events, this)).detach();
  KUME_TRY(start_thread(&Observer::sample_for_ever, this)).detach();
  return {};
}

void Observer::follow_events() {
  for (; !link_.has_ended(); std::this_thread::sleep_for(200ms))
    link_.read_events(true, [this](logs::Record event) { take(std::move(event)); });
}

void Observer::catch_up() {
  link_.read_events(false, [this](logs::Record event) { take(std::move(event)); });
}

void Observer::take(logs::Record event) {
  alerts_.add_from_feed(event);
  history_.add(std::move(event));
  const std::lock_guard lock(mutex_);
  outdated_ = true;
  changed_.notify_all();
}

void Observer::mark_lost(const std::string& what) {
  const std::lock_guard lock(mutex_);
  const std::string text = fmt::format(
      "the supervisor{} {}", latest_ ? fmt::format(" (pid {})", latest_->supervisor.pid) : "", what);
  if (std::exchange(loss_, "the supervisor " + what) == loss_) return;
  const logs::Record event = make_event(WallClock::now(), logs::Level::error, kSupervisorLost, "", text);
  alerts_.add(event);
  history_.add(as_public(event));
  outdated_ = true;
  changed_.notify_all();
}

std::string Observer::loss() {
  if (link_.has_ended()) mark_lost("is gone; workers that end are not restarted until it is back");
  const std::lock_guard lock(mutex_);
  return loss_;
}

std::optional<api::Status> Observer::last_known() {
  const std::lock_guard lock(mutex_);
  if (!latest_) return std::nullopt;
  api::Status status = *latest_;
  status.supervisor.state = api::SupervisorState::lost;
  status.supervisor.last_seen = seen_;
  return status;
}

bool Observer::knows_service(const std::string& name) {
  const std::lock_guard lock(mutex_);
  return !latest_ || std::ranges::count(latest_->services, name, &api::ServiceStatus::name) > 0;
}

// Null if the supervisor does not answer.
std::shared_ptr<const api::Status> Observer::look() {
  Result<api::Status> status = link_.status();
  std::unique_lock lock(mutex_);
  if (link_.has_ended()) return nullptr;
  if (!status) {
    const bool stuck = Clock::now() - answered_ > kLongestSilence;
    lock.unlock();
    if (stuck) mark_lost("has stopped answering; it is stopped or stuck");
    return nullptr;
  }
  loss_.clear();
  answered_ = Clock::now();
  seen_ = WallClock::now();
  latest_ = std::make_shared<const api::Status>(*std::move(status));
  // Under the lock, so that a death just now cannot be followed by word of a recovery.
  alerts_.review(*latest_);
  return latest_;
}

void Observer::record(const api::Status& status) {
  const Points points = sampler_.sample(status, WallClock::now(), Clock::now());
  history_.add(points);
  for (const ErrorRates::High& high : error_rates_.add(points)) {
    alerts_.add(high.event);
    if (high.is_new) history_.add(as_public(high.event));
  }
}

void Observer::sample_for_ever() {
  TimePoint due = Clock::now();
  for (int samples = 0;;) {
    const auto status = look();
    const Duration interval = sample_interval(status.get());
    const bool is_sample = Clock::now() >= due;
    if (is_sample) due = Clock::now() + interval;
    if (is_sample && status) record(*status);
    alerts_.save();
    if (!status || (is_sample && samples++ % kSamplesPerFlush == 0)) history_.flush(WallClock::now());
    if (is_sample) ::malloc_trim(0);  // what a long query or a TLS connection has left free

    // An event brings an extra look, so that the last known state is a recent one.
    const TimePoint earliest = std::min(due, Clock::now() + interval / 20);
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, due, [&] { return outdated_; });
    changed_.wait_until(lock, earliest, [] { return false; });
    outdated_ = false;
  }
}

}  // namespace kume::monitor
