#include "monitor/alerts.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <future>

#include "api/json_fields.h"
#include "common/file.h"
#include "common/thread.h"
#include "config/text.h"
#include "os/runtime_dir.h"

namespace kume::monitor {
namespace {

// Events from before the monitor's start are not sent, unless it has only just missed them.
constexpr std::chrono::minutes kOldestAlert{2};

struct SavedTarget {
  std::vector<Incident> incidents;
  std::vector<std::string> unsent;  // each is an event's JSON

  static void fields(auto& self, auto& visit) {
    visit("incidents", self.incidents);
    visit("unsent", self.unsent);
  }
};

struct SavedAlerts {
  WallTime seen_until;
  std::vector<std::string> seen_last;
  std::map<std::string, SavedTarget> targets;

  static void fields(auto& self, auto& visit) {
    visit("seen_until", self.seen_until);
    visit("seen_last", self.seen_last);
    visit("targets", self.targets);
  }
};

std::string id_of(const api::NotifyTarget& target) {
  return os::instance_name(target.url + ' ' + config::join(target.to, ",") + ' ' +
                           config::join(target.on, ","));
}

// A file that is missing or damaged counts as empty.
SavedAlerts load(const std::string& path) {
  const Result<std::string> text = read_file(path, size_t{64} << 20);
  try {
    return api::from_json<SavedAlerts>(boost::json::parse(text ? *text : "{}"));
  } catch (const std::exception&) {
    return {};
  }
}

}  // namespace

Result<> Alerts::open(const std::vector<api::NotifyTarget>& targets, std::string path) {
  path_ = std::move(path);
  SavedAlerts saved = load(path_);
  seen_until_ = std::max(saved.seen_until, WallClock::now() - kOldestAlert);
  seen_last_ = std::move(saved.seen_last);
  // What waited for an entry that has been edited, as to correct its URL, goes to the edited one.
  std::vector<SavedTarget> orphans;
  for (auto& [id, each] : saved.targets) {
    if (std::ranges::count(targets, id, id_of) == 0) orphans.push_back(std::move(each));
  }
  for (const api::NotifyTarget& target : targets) {
    const std::string id = id_of(target);
    if (!saved.targets.contains(id) && !orphans.empty()) {
      saved.targets[id] = std::move(orphans.back());
      orphans.pop_back();
    }
    SavedTarget kept = std::exchange(saved.targets[id], {});
    const std::string name =
        fmt::format("notify entry {} ({})", targets_.size() + 1, target.to.empty() ? "webhook" : "mail");
    Deliver deliver = KUME_TRY(prepare_delivery(target));
    Outbox& outbox =
        targets_.emplace_back(id, Incidents(target, std::move(kept.incidents)), name, std::move(deliver))
            .outbox;
    for (const std::string& json : kept.unsent) {
      if (auto event = logs::parse_event(json)) outbox.add(*std::move(event));
    }
  }
  return {};
}

Result<> Alerts::start() {
  for (Target& target : targets_) KUME_TRY(start_thread(&Outbox::run, &target.outbox)).detach();
  return {};
}

void Alerts::add_from_feed(const logs::Record& event) {
  {
    const std::lock_guard lock(mutex_);
    std::string summary = os::instance_name(logs::render_json(event));
    const bool clock_set_back = seen_until_ > WallClock::now();
    if ((event.time < seen_until_ && !clock_set_back) || std::ranges::count(seen_last_, summary) > 0) return;
    if (std::exchange(seen_until_, *event.time) != event.time) seen_last_.clear();
    seen_last_.push_back(std::move(summary));
  }
  add(event);
}

void Alerts::add(const logs::Record& event) {
  const std::lock_guard lock(mutex_);
  for (Target& target : targets_) {
    if (target.incidents.add(event)) target.outbox.add(event);
  }
}

void Alerts::review(const api::Status& status) {
  const std::lock_guard lock(mutex_);
  for (Target& target : targets_) {
    for (logs::Record& event : target.incidents.review(status, WallClock::now()))
      target.outbox.add(std::move(event));
  }
}

api::Outcome Alerts::send_test() const {
  if (targets_.empty())
    return {ExitStatus::bad_input, "there is nowhere to send alerts: set notify, and reload"};
  const logs::Record event =
      make_event(WallClock::now(), logs::Level::info, "test", "", "this is a test alert; nothing is wrong");
  std::vector<std::future<Result<std::monostate, DeliveryError>>> attempts;
  attempts.reserve(targets_.size());
  for (const Target& target : targets_)
    attempts.push_back(std::async(std::launch::async, &Outbox::send_now, &target.outbox, event));
  api::Outcome outcome;
  std::vector<std::string> lines;
  for (const Target& target : targets_) {
    const auto sent = attempts[lines.size()].get();
    lines.push_back(
        fmt::format("{}: {}", target.outbox.name(), sent ? "sent" : "failed: " + sent.error().message));
    if (!sent) outcome.status = ExitStatus::failed;
  }
  outcome.message = config::join(lines, "\n");
  return outcome;
}

void Alerts::save() {
  const std::lock_guard file_lock(file_mutex_);
  if (path_.empty()) return;
  std::unique_lock lock(mutex_);
  SavedAlerts state{seen_until_, seen_last_};
  for (const Target& target : targets_) {
    SavedTarget& saved = state.targets[target.id] = {target.incidents.open()};
    for (const logs::Record& event : target.outbox.unsent()) saved.unsent.push_back(logs::render_json(event));
  }
  lock.unlock();
  std::string text = api::to_json(state);
  if (text != saved_ && replace_file(path_, text, 0600)) saved_ = std::move(text);
}

void Alerts::close(TimePoint deadline) {
  for (Target& target : targets_) target.outbox.stop_retrying();
  for (Target& target : targets_) target.outbox.stop(deadline);
  save();
  const std::lock_guard lock(file_mutex_);
  path_.clear();
}

}  // namespace kume::monitor
