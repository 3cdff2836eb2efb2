#pragma once

#include <string>
#include <vector>

#include "api/status.h"
#include "logs/record.h"

namespace kume::monitor {

// The kinds of event that the monitor makes itself.
inline constexpr const char* kSupervisorLost = "supervisor_lost";
inline constexpr const char* kErrorRate = "error_rate";
inline constexpr const char* kRecovered = "recovered";

logs::Record make_event(WallTime time, logs::Level level, std::string kind, std::string service,
                        std::string text);

// Events with a topic other than `none` are grouped by it.
KUME_NAMED_ENUM(Topic, unknown, none, failing, errors, killed, cut, supervisor)

// Trouble that a target has been told of, and that has not ended.
struct Incident {
  std::string service;
  Topic topic{};
  WallTime began;
  WallTime last;  // when it last showed
  int failures = 0;
  bool got_worse = false;  // the target has been told that too
  // Of 5xx: the service's good answers when the trouble last showed, once they have been read.
  std::optional<uint64_t> good_answers;

  static void fields(auto& self, auto& visit) {
    visit("service", self.service);
    visit("topic", self.topic);
    visit("began", self.began);
    visit("last", self.last);
    visit("failures", self.failures);
    visit("got_worse", self.got_worse);
  }
};

// Decides what one target is told: the start of trouble and its end, and not each event between.
class Incidents {
 public:
  Incidents(config::Notify target, std::vector<Incident> open)
      : target_(std::move(target)), open_(std::move(open)) {}

  // Whether to send this event.
  bool add(const logs::Record& event);
  // Ends the incidents that are over, and gives the events that say so.
  std::vector<logs::Record> review(const api::Status& status, WallTime now);
  const std::vector<Incident>& open() const { return open_; }

 private:
  bool is_wanted(const logs::Record& event) const;
  Incident* find(const std::string& service, Topic topic);

  config::Notify target_;
  std::vector<Incident> open_;
};

}  // namespace kume::monitor
