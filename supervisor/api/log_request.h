#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/result.h"
#include "logs/query.h"
#include "net/target.h"

// What `logs` and `events` ask for, whether they read the files themselves or through the supervisor.
namespace kume::api {

struct LogRequest {
  bool events = false;
  std::vector<std::string> services;  // globs
  std::optional<uint64_t> lines;
  std::string since;  // for logs::parse_since
  std::string grep;
  std::optional<int> worker;
  bool follow = false;
  std::string until;
  std::optional<logs::Stream> stream;
  bool raw = false;  // see logs::Query::exact
};

// The request's `since` and `until`.
struct Period {
  std::optional<WallTime> since;
  std::optional<WallTime> until;
  bool contains(WallTime time) const;
};
Result<Period> period_of(const LogRequest& request);

std::string query_string(const LogRequest& request);
Result<LogRequest> parse_log_request(const net::Parameters& parameters);

// Where one service's log is written. The service "" stands for the events.
struct LogDir {
  std::string service;
  std::string dir;
  bool files = true;

  static void fields(auto& self, auto& visit) {
    visit("service", self.service);
    visit("dir", self.dir);
    visit("files", self.files);
  }
};

// The log directories of a Status or a Config, the events first.
std::vector<LogDir> log_dirs(const auto& cluster) {
  std::vector<LogDir> dirs{{"", cluster.logs.dir, cluster.logs.files}};
  for (const auto& service : cluster.services) {
    dirs.push_back({service.name, service.logs.dir, service.logs.files});
  }
  return dirs;
}

// A service that is no longer configured can still be asked for by name, while its log is there.
Result<logs::Query> log_query(const LogRequest& request, std::vector<LogDir> dirs);

}  // namespace kume::api
