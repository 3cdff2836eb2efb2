#pragma once

#include <deque>
#include <map>

#include "logs/record.h"
#include "monitor/point.h"

namespace kume::monitor {

// Watches each service's share of 5xx answers.
class ErrorRates {
 public:
  struct High {
    logs::Record event;
    bool is_new = false;  // otherwise it has been as high since an earlier sample
  };

  // Gives the services whose share has risen, and that had errors in this sample.
  std::vector<High> add(const Points& points);

 private:
  struct Counts {
    int64_t time_ms = 0;
    int64_t requests = 0;
    int64_t errors = 0;

    double share() const {
      return requests > 0 ? static_cast<double>(errors) / static_cast<double>(requests) : 0;
    }
  };
  struct Service {
    std::deque<Counts> samples;
    std::optional<double> threshold;  // that it has crossed, while it is high
    bool is_down = false;             // nearly every answer is an error
  };

  std::map<std::string, Service> services_;
};

}  // namespace kume::monitor
