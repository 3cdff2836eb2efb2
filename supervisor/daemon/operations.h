#pragma once

#include <list>
#include <optional>
#include <set>
#include <string>

#include "daemon/loss_report.h"
#include "daemon/planner.h"
#include "server/backend.h"

namespace kume::daemon {

// The commands that are under way or waiting. One waits for earlier ones that touch the same services; a
// reload or an upgrade touches them all. `stop` never waits, and cancels those that do.
class Operations {
 public:
  // `upgrade` is called when that command's turn comes, and must call its argument with any failure.
  using Upgrade = std::function<void(const server::Reply&, std::function<void(const std::string&)> failed)>;

  Operations(Context& context, Planner& planner, Releases& releases, Upgrade upgrade);

  void submit(api::Command command, server::Reply reply);
  bool empty() const { return operations_.empty(); }
  // Call it after each `Cluster::step`. True if anything moved on.
  bool advance();
  // Tells the clients of those that have ended. Call it once the keeper has the new state.
  void answer();
  bool has_answers() const { return !finished_.empty(); }
  // Ends all of them with this failure.
  void abort(const std::string& why);
  // For an upgrade: tells every other client at once that its command will not be seen through.
  void abort_waiting(const std::string& why);

 private:
  struct Operation {
    api::Command command;
    server::Reply reply;
    std::optional<std::set<std::string>> services;  // unset for all
    bool begun = false;
    bool told_to_wait = false;
    Order order;
    std::optional<core::Plan> plan;
    uint64_t cut_before = 0;
    uint64_t lost_before = 0;
    LossReport losses;
    std::optional<api::Outcome> outcome;

    bool touches(const std::string& service) const { return !services || services->contains(service); }
    bool meets(const Operation& other) const;
  };

  bool only_awaits_jobs(const Operation& operation) const;
  bool must_wait(const Operation& operation) const;
  void begin(Operation& operation);
  void conclude(Operation& operation);
  // Over the services that it touches.
  uint64_t total(const Operation& operation, uint64_t core::Header::* counter) const;

  Context& context_;
  Planner& planner_;
  Releases& releases_;
  Upgrade upgrade_;
  std::list<Operation> operations_;
  std::vector<std::pair<server::Reply, api::Outcome>> finished_;
};

}  // namespace kume::daemon
