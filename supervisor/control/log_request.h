#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/result.h"
#include "control/exchange.h"
#include "logs/query.h"

// What `logs` and `events` ask for, whether they read the files themselves or through the supervisor.
namespace kume::control {

struct LogRequest {
  bool events = false;
  std::vector<std::string> services;  // globs
  std::optional<uint64_t> lines;
  std::string since;  // for logs::parse_since
  std::string grep;
  std::optional<int> worker;
  bool follow = false;
};

std::string query_string(const LogRequest& request);
Result<LogRequest> parse_log_request(const Parameters& parameters);

// Where one service's log is written. The service "" stands for the events.
struct LogPlace {
  std::string service;
  std::string dir;
  bool files = true;
};

// The places of a Snapshot or a Config, the events first.
std::vector<LogPlace> log_places(const auto& cluster) {
  std::vector<LogPlace> places{{"", cluster.logs.dir, cluster.logs.files}};
  for (const auto& service : cluster.services) {
    places.push_back({service.name, service.logs.dir, service.logs.files});
  }
  return places;
}

// A service that is no longer configured can still be asked for by name, while its log is there.
Result<logs::Query> log_query(const LogRequest& request, std::vector<LogPlace> places);

}  // namespace kume::control
