#include "runtime/traffic/answers.h"

#include <algorithm>

namespace kume::runtime {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPollInterval = 80ms;
// Between two polls this many errors are reported at once, and any more after a short delay.
constexpr int kPromptWakeUps = 32;
constexpr Duration kDelayWhenBusy = 4ms;

std::string answers_key(core::WorkerId id) { return fmt::format("answers/{}", id); }

proxy::AnswerCount count_of(const AnswerCounters& counters) { return {counters.good, counters.errors}; }

void add(const AnswerCounters& counters, proxy::AnswerCount& count, proxy::Histogram& latency) {
  count += count_of(counters);
  for (size_t index = 0; index < latency.size(); ++index) latency[index] += counters.latency[index];
}

Duration slowest_of(const proxy::Histogram& latency) {
  return std::chrono::milliseconds(static_cast<int64_t>(percentile(latency, 1).value_or(0)));
}

}  // namespace

AnswerCounts::AnswerCounts(EventLoop& loop, keeper::Link& keeper, const DirectTraffic& direct,
                           ProxiedTraffic& proxied, EventQueue& events)
    : keeper_(keeper),
      direct_(direct),
      proxied_(proxied),
      events_(events),
      error_timer_(loop, [this] { report_errors(); }),
      poll_timer_(loop, [this] { poll(); }) {
  proxied.answers().subscribe({[this](const auto&... answers) { on_proxy_answers(answers...); },
                               [this](const std::string& service) { on_error(service); }});
}

void AnswerCounts::set_reporting(const std::string& service, bool on) {
  if (on == reporting_.contains(service)) return;
  on ? void(reporting_.insert(service)) : void(reporting_.erase(service));
  proxied_.answers().set_watched(service, on);
  for (auto& [id, worker] : services_[service].workers) {
    if (on) emit(worker, true);
    if (!on && worker.counters != nullptr) worker.counters->wake_on_error = 0;
  }
  if (on) report_unanswered(services_[service], true);
  if (reporting_.empty()) return poll_timer_.cancel();
  if (!poll_timer_.armed()) poll_timer_.after(kPollInterval);
}

std::optional<api::Answers> AnswerCounts::totals(const config::Service& spec) const {
  const auto found = services_.find(spec.name);
  if (found == services_.end()) return std::nullopt;
  proxy::AnswerCount count = found->second.count;
  proxy::Histogram latency = found->second.latency;
  bool countable = spec.process.pass != config::Pass::activation;
  for (const auto& [id, worker] : found->second.workers) {
    if (worker.counters != nullptr) add(*worker.counters, count, latency);
    countable = countable || worker.own;
  }
  if (count.total() == 0 && !(countable && std::ranges::any_of(spec.process.listen, &config::Listen::http)))
    return std::nullopt;
  return api::Answers{count.total(), count.errors, {latency.begin(), latency.end()}};
}

AnswerCounts::Worker& AnswerCounts::entry(const core::WorkerRef& worker) {
  return services_[worker.service].workers.try_emplace(worker.id, Worker{worker}).first->second;
}

void AnswerCounts::on_started(const WorkerProcess& worker) {
  const preloader::Session* session = direct_.session(worker.ref.id);
  if (session == nullptr && !worker.record.port) return;
  Worker& added = entry(worker.ref);
  if (session != nullptr) added.process = &worker;
  if (session != nullptr && !added.own) added.counters = &session->answers();
  if (reporting_.contains(worker.ref.service)) emit(added, false);
}

void AnswerCounts::adopt(const WorkerProcess& worker, keeper::Records& saved) {
  if (const auto record = saved.extract(answers_key(worker.ref.id)))
    take_counters(worker, record.mapped().fds["file"].get());
}

bool AnswerCounts::on_message(const WorkerProcess& worker, std::string_view text, std::span<const Fd> fds) {
  const std::string_view name = text.substr(0, text.find(' '));
  if (name == kErrorMessage) on_error(worker.ref.service);
  if (name == kCountersMessage && !fds.empty() && !worker.record.port) take_counters(worker, fds[0].get());
  return name == kErrorMessage || name == kCountersMessage;
}

// They take the place of the library's, if it has that too.
void AnswerCounts::take_counters(const WorkerProcess& worker, int fd) {
  Result<SharedCounters> shared = SharedCounters::map(fd);
  if (!shared || entry(worker.ref).own) return;
  Worker& taker = entry(worker.ref);
  taker.own = *std::move(shared);
  taker.counters = taker.own->get();
  keeper_.put(answers_key(worker.ref.id), "", {{"file", taker.own->fd()}});
  report(worker.ref.service);
}

void AnswerCounts::report(const std::string& service) {
  if (!reporting_.contains(service)) return;
  for (auto& [id, worker] : services_.at(service).workers) emit(worker, false);
}

void AnswerCounts::emit(Worker& worker, bool earlier) {
  if (worker.counters != nullptr) {
    worker.counters->wake_on_error = 1;
    worker.count = count_of(*worker.counters);
  }
  if (earlier) worker.reported = {};
  proxy::AnswerCount added = worker.reported.advance_to(worker.count);
  // Too many for the event are halved, which keeps the share of errors.
  while (std::max(added.good, added.errors) > UINT32_MAX / 2) added = {added.good / 2, added.errors / 2};
  if (added.total() == 0) return;
  events_.push(worker.ref, core::event::Answered{static_cast<uint32_t>(added.total()),
                                                 static_cast<uint32_t>(added.errors), earlier});
}

void AnswerCounts::report_unanswered(Service& service, bool earlier) {
  proxy::AnswerCount count = service.count;
  proxy::Histogram latency = service.latency;
  for (const auto& [id, worker] : service.workers) {
    if (worker.counters != nullptr) add(*worker.counters, count, latency);
  }
  std::optional<int> queued;
  for (auto& [id, worker] : service.workers) {
    core::event::Unanswered now{
        worker.open.unanswered,
        static_cast<uint32_t>(std::max<int64_t>(std::min(worker.open.unanswered, worker.open.active), 0))};
    if (const preloader::Session* session = worker.process != nullptr ? direct_.session(id) : nullptr) {
      const auto [waiting, closed] = session->unanswered(count.total() > 0);
      if (!queued) queued = direct_.queued(*worker.process);
      now = {int64_t{waiting} + closed, waiting, static_cast<uint32_t>(*queued)};
    }
    const core::event::Unanswered before = std::exchange(worker.unanswered, now);
    now.earlier = earlier;
    now.slowest = slowest_of(latency);
    if (!earlier) now.added -= before.added;
    if (earlier || now.added != 0 || now.waiting + now.queued + before.waiting + before.queued > 0)
      events_.push(worker.ref, now);
  }
}

void AnswerCounts::on_proxy_answers(const std::string& name, const proxy::WorkerAnswers& answers) {
  const auto found = services_.find(name);
  if (found == services_.end()) return;
  Service& service = found->second;
  service.count += answers.all;
  for (size_t index = 0; index < kLatencyBuckets; ++index) service.latency[index] += answers.latency[index];
  for (const auto& [id, count] : answers.workers) {
    if (service.workers.contains(id)) service.workers.at(id).count += count;
  }
  for (auto [id, change] : answers.open) {
    if (!service.workers.contains(id)) continue;
    Worker& worker = service.workers.at(id);
    // As in the library, a worker that has yet to give a good answer has failed the requests that it drops.
    if (worker.count.good == 0 && change.dropped > 0) {
      worker.count.errors += change.dropped;
      change.unanswered -= change.dropped;
    }
    worker.open.add(change);
  }
  report(name);
}

void AnswerCounts::on_error(const std::string& service) {
  if (!reporting_.contains(service)) return;
  failing_.insert(service);
  if (!error_timer_.armed()) error_timer_.after(++wake_ups_ > kPromptWakeUps ? kDelayWhenBusy : 0ms);
}

void AnswerCounts::report_errors() {
  for (const std::string& service : std::exchange(failing_, {})) {
    report(service);
    proxied_.answers().read_now(service);
  }
}

void AnswerCounts::poll() {
  wake_ups_ = 0;
  for (const std::string& service : reporting_) {
    report(service);
    report_unanswered(services_.at(service), false);
  }
  proxied_.answers().read_watched();
  poll_timer_.after(kPollInterval);
}

void AnswerCounts::forget(const core::WorkerRef& worker) {
  const auto service = services_.find(worker.service);
  if (service == services_.end()) return;
  const auto gone = service->second.workers.extract(worker.id);
  if (!gone || gone.mapped().counters == nullptr) return;
  add(*gone.mapped().counters, service->second.count, service->second.latency);
  if (gone.mapped().own) keeper_.erase(answers_key(worker.id));
}

void AnswerCounts::remove_service(const std::string& service) {
  set_reporting(service, false);
  services_.erase(service);
}

}  // namespace kume::runtime
