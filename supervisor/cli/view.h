#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"

// /durum or /api/status, as far as the command line shows it. Its text is safe for a terminal.
namespace kume::cli {

struct View {
  struct Exit {
    std::string reason;
    double ago_s = 0;
    std::vector<std::string> last_lines;
    std::string hint;
  };

  struct Figures {
    uint64_t requests = 0;
    uint64_t connections = 0;
    uint64_t pool_queue = 0;
    double loop_lag_ms = 0;
  };

  struct Worker {
    int slot = 0;
    std::optional<int> pid;
    std::string state;  // `blocked` in place of `ready` while it is
    int generation = 0;
    int restarts = 0;
    int failures = 0;
    double uptime_s = 0;
    double cpu_percent = 0;
    uint64_t rss_bytes = 0;
    std::optional<double> retry_in_s;
    std::optional<Exit> last_exit;
    std::optional<Figures> figures;
  };

  struct Service {
    std::string name;
    std::string state;
    bool as_configured = true;
    std::vector<std::string> listen;
    int queued = 0;
    int ready = 0;
    int wanted = 0;
    uint64_t dropped_lines = 0;      // that could not be written to its log
    std::vector<std::string> notes;  // a rollout, a scale, a stop, the next run, and the supervisor's own
    std::vector<Worker> workers;
  };

  int pid = 0;
  std::string version;
  std::string state;
  double uptime_s = 0;
  int upgrades = 0;
  std::vector<Service> services;
};

Result<View> parse_view(std::string_view json);

}  // namespace kume::cli
