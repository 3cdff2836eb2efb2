#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "control/backend.h"

namespace kume::control {

// What a worker says of itself in the peer table.
struct Figures {
  uint64_t requests = 0;
  uint32_t connections = 0;
  uint32_t pool_queue = 0;
  Duration loop_lag{};
  Duration busy{};  // since its loop last waited

  bool blocked() const { return busy >= std::chrono::milliseconds(200); }
};

// Of a worker and all its descendants.
struct Reading {
  double cpu_percent = 0;  // of one core, since the previous reading or the worker's start
  uint64_t rss_bytes = 0;
  std::optional<Figures> figures;
};

// Of a service, as far as readings have seen. These never fall, though workers come and go.
struct Totals {
  Duration cpu{};
  uint64_t requests = 0;
};

struct Readings {
  std::unordered_map<uint64_t, Reading> workers;  // by tag
  std::map<std::string, Totals> services;

  const Reading& of(const WorkerView& worker) const;
};

// Measures workers when it is asked, on the asking thread.
class Meter {
 public:
  // Of the services that the globs choose. Without any, the snapshot must be whole.
  Readings read(const Snapshot& snapshot, const std::vector<std::string>& globs = {});

 private:
  struct History {
    Reading reading;
    std::optional<TimePoint> sampled;
    std::map<int, Duration> cpu;  // by pid
  };
  struct Record {
    Totals totals;
    std::unordered_map<uint64_t, History> workers;  // by tag
  };
  static void sample(const WorkerView& worker, const std::vector<int>& tree, History& history,
                     Totals& totals);

  std::mutex mutex_;
  std::map<std::string, Record> services_;
};

}  // namespace kume::control
