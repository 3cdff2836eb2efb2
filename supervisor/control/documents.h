#pragma once

#include <string>
#include <vector>

#include "control/backend.h"
#include "control/meter.h"

// The state of the cluster, written out for clients.
namespace kume::control {

struct DurumOptions {
  std::vector<std::string> services;  // globs; empty for all
  bool trusted = false;               // reasons may quote a command
  bool full = false;                  // with last lines and hints, which are for trusted clients
  uint64_t events = 0;                // published so far
};

std::string durum_document(const Snapshot& snapshot, const Readings& readings, const DurumOptions& options);

// Prometheus's text format.
std::string metrics_document(const Snapshot& snapshot, const Readings& readings);

// The dashboard. It holds no data. Only the style and script that carry `nonce` may take effect.
std::string dashboard_page(const std::string& nonce);

}  // namespace kume::control
