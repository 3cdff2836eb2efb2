#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/table.h"

// Every key of the configuration.
namespace kume::config {

// A service as its keys are read, before the defaults that depend on other keys.
struct ServiceDraft : Process, Policy {
  Logs logs;
};

struct ConfigDraft : Config {
  const Node* include = nullptr;
  const Node* service_map = nullptr;
};

const Table<ConfigDraft>& top_keys();
const Table<ConfigDraft>& included_keys();  // what an included file may hold
const Table<Logs>& log_keys();
const Table<ServiceDraft>& service_keys();
const Table<Backoff>& backoff_keys();
Type<Notify> notify_type();

// The values of service keys that have keys of their own.
Type<Listen> listen_type();
Type<std::vector<Limit>> limits_type();
Type<std::optional<Resources>> resources_type();
Type<std::optional<Sandbox>> sandbox_type();
Type<Probe> health_type();
Type<ServiceDraft> ready_type();

}  // namespace kume::config
