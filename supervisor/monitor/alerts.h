#pragma once

#include <list>
#include <mutex>

#include "api/command.h"
#include "api/monitor.h"
#include "monitor/incidents.h"
#include "monitor/outbox.h"

namespace kume::monitor {

// Tells each target of `notify` what it should know. What is unsent or still open is kept in a file, for the
// next monitor. Any thread may use it.
class Alerts {
 public:
  // With an empty `path`, nothing is kept.
  Result<> open(const std::vector<api::NotifyTarget>& targets, std::string path);
  // Starts the threads that send. They use this object until the process ends.
  Result<> start();

  // An event of the supervisor's. One that has been seen before is ignored.
  void add_from_feed(const logs::Record& event);
  void add(const logs::Record& event);
  void review(const api::Status& status);
  api::Outcome send_test() const;

  // Writes the file, if anything has changed.
  void save();
  // Sends what it can until the deadline, and saves for the last time.
  void close(TimePoint deadline);

 private:
  struct Target {
    Target(std::string hash, Incidents rules, std::string name, Deliver deliver)
        : id(std::move(hash)), incidents(std::move(rules)), outbox(std::move(name), std::move(deliver)) {}

    std::string id;  // a hash, which stands for its settings in the file
    Incidents incidents;
    Outbox outbox;
  };

  std::mutex mutex_;
  std::list<Target> targets_;
  WallTime seen_until_;
  std::vector<std::string> seen_last_;  // the events of that very moment

  std::mutex file_mutex_;
  std::string path_;
  std::string saved_;
};

}  // namespace kume::monitor
