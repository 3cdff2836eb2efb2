#pragma once

#include "runtime/clients.h"
#include "runtime/releases.h"

namespace kume::runtime {

inline constexpr Duration kLookupTimeLimit = std::chrono::seconds(20);
Error too_slow(std::string_view what);

// Reads what a command needs from files before its first step: the configuration, and each new generation's
// program, user, directory and Unix sockets. That happens on the pool, with a time limit.
class Preparer {
 public:
  Preparer(BlockingPool& pool, SharedHost host, const core::Services& services, Listeners& listeners,
           Releases& releases, Clients& clients, EventLog& log, EventQueue& events);

  void load(const core::action::LoadConfig& action);
  void prepare(core::action::Prepare action);
  // On the calling thread, for use before the loop runs.
  std::optional<core::event::Prepared::Refusal> prepare_now(core::action::Prepare action);
  // After a reload that failed.
  void restore_settings(core::CommandId id);

 private:
  struct Lookup;

  std::shared_ptr<Lookup> begin_lookup(core::action::Prepare action) const;
  std::optional<core::event::Prepared::Refusal> install(Lookup& lookup);
  Result<> install(Release release, const Lookup& lookup);

  BlockingPool& pool_;
  SharedHost host_;
  const core::Services& services_;
  Listeners& listeners_;
  Releases& releases_;
  Clients& clients_;
  EventLog& log_;
  EventQueue& events_;

  std::optional<server::Settings> settings_before_reload_;
};

}  // namespace kume::runtime
