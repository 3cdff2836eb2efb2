#pragma once

#include "core/commands.h"

namespace kume::core {

inline constexpr Duration kBootRetry = std::chrono::seconds(2);

// The services that start by themselves and are essential, and all that they depend on.
std::set<std::string> essential_services(const config::Config& config);

// Gives each service its first generation, one at a time, so that a broken one holds up no other. One that
// cannot have it is tried again, since a mount or an address may come late as the machine boots.
class Boot {
 public:
  Boot(Services& services, Outbox& outbox) : services_(services), outbox_(outbox) {}

  // Adds the configuration's services.
  void begin(const event::Booted& booted, TimePoint now);
  // Has `expire` look for services that have never been able to start.
  void look_at(TimePoint when) { deadline_ = earlier(deadline_, when); }
  void on_prepared(const event::Prepared& prepared, TimePoint now);
  const std::set<std::string>& preparing() const { return preparing_; }

  void expire(const Commands& commands, TimePoint now);
  std::optional<TimePoint> deadline() const { return deadline_; }

 private:
  void mark_failed(Service& service, const StartError& error, TimePoint now);

  Services& services_;
  Outbox& outbox_;
  std::set<std::string> preparing_;
  std::optional<TimePoint> deadline_;
};

}  // namespace kume::core
