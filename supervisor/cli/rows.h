#pragma once

#include <string>
#include <vector>

#include "api/status.h"
#include "cli/table.h"

// What `status`, `top` and `ls` show.
namespace kume::cli {

std::string span_text(Duration span);

// The sums of a service's workers.
struct Totals {
  std::vector<int> pids;
  int restarts = 0;
  Duration uptime{};  // of the youngest
  double cpu_percent = 0;
  uint64_t rss_bytes = 0;
};
Totals totals_of(const api::ServiceStatus& service);

// Whatever is unusual about the service, in one line.
std::string notes_text(const api::ServiceStatus& service);

// For the services of several clusters.
Table machine_table();
void add_service(Table& table, const api::ServiceStatus& service, const std::string& user,
                 const std::string& config);

// A row for each service, with the sums of its workers' usage.
// "releases/42 (1a2b3c4)"; empty without a symlink or a commit.
std::string release_text(const api::ServiceStatus& service);

Table service_table(const api::Status& cluster);

Table worker_table();
void add_workers(Table& table, const api::ServiceStatus& service);

// Why workers are down, with the last output and the next try. Workers that fail alike share an entry.
std::vector<std::string> trouble_lines(const api::ServiceStatus& service, bool colour);

}  // namespace kume::cli
