#pragma once

#include <functional>
#include <string>
#include <vector>

#include "api/command.h"
#include "core/plan.h"
#include "daemon/releases.h"

namespace kume::daemon {

// A command, ready to be carried out.
struct Order {
  std::vector<core::Step> steps;
  std::vector<Releases::Hold> holds;        // the generations that it may need, for undoing too
  std::vector<std::string> warnings;        // for the client alone, as they may quote the file
  std::string summary;                      // what to say when it has succeeded
  std::function<void(bool succeeded)> end;  // optional
};

// Turns commands into orders. Whatever can be checked beforehand is, so an error has changed nothing; its
// `code` is the exit status.
class Planner {
 public:
  // `configure` applies the settings of the HTTP servers.
  Planner(Context& context, Releases& releases, std::function<Result<>(const config::Config&)> configure)
      : context_(context), releases_(releases), configure_(std::move(configure)) {}

  // The services that the command names, in dependency order.
  Result<std::vector<std::string>> select(const api::Command& command) const;
  // These, and the stopped services that starting them would start too.
  std::vector<std::string> with_stopped_dependencies(const std::vector<std::string>& names) const;
  Result<Order> plan(const api::Command& command);

  // planner_reload.cpp
  // Fills an empty cluster and starts its services. One that cannot start is marked as failed, and is an
  // error only if the cluster cannot do without it.
  Result<> boot(const config::Config& config);
  // Tries such a service again. No command may be under way.
  void retry_boot(const std::string& name);

 private:
  Result<Order> apply(config::Config next, bool dry_run, bool prune);
  Result<config::Service> load_again(const config::Service& incomplete) const;
  Result<Order> start(const std::vector<std::string>& names, bool all);
  Result<Order> restart(const std::vector<std::string>& names);
  Result<> add_start(Order& order, const std::vector<std::string>& names, std::set<std::string>& started);
  Result<int> prepare(Order& order, const config::Service& spec, const std::vector<config::Listen>& all);
  bool is_outdated(const config::Service& spec) const;

  Context& context_;
  Releases& releases_;
  std::function<Result<>(const config::Config&)> configure_;
};

inline constexpr std::chrono::seconds kBootRetry{2};
inline constexpr int kFailed = 1;
inline constexpr int kBadInput = 2;

}  // namespace kume::daemon
