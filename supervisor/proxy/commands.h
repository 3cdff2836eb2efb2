#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/address.h"
#include "proxy/stats.h"

// The commands for HAProxy's admin socket that take an instance from what it is to what it should be.
namespace kume::proxy {

// Services go by their escaped names. A request for one that has no worker waits, unless it is stopped.
struct Wanted {
  std::map<std::string, std::vector<Address>> workers;  // those that should get requests
  std::set<std::string> stopped;
  // An old instance still sends its clients to a service that a reload has renamed. These get them instead.
  std::map<std::string, std::string> successors;

  const std::string& serving(const std::string& service) const;
};

// A server is named after its address, and is never deleted: HAProxy 2.6 can crash on one that a slow
// client's stream still refers to. Ports are used again, so the servers stay few.
std::string server_name(const Address& address);

// After any first part of these, every request still has a worker or waits for one.
std::vector<std::string> commands_to_reach(const Wanted& wanted, const Stats& actual);

// The value of `name=` in a line of `show table`.
std::string_view table_field(std::string_view line, std::string_view name);

// Turns one instance's answer to `show table` into the commands that give another the same entries.
std::vector<std::string> commands_to_copy(std::string_view table, std::string_view answer);

}  // namespace kume::proxy
