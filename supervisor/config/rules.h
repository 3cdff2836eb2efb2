#pragma once

#include <vector>

#include "config/reader.h"

// The rules that span several keys or several services. Each takes what was read and the node it was read
// from, and stays silent about a value whose own error is already reported.
namespace kume::config {

struct PlacedService {
  Service service;
  const Node* node;
};

// Keys that contradict each other.
void check_policy(const Node& node, const Service& service, Reader& reader);

// Expands every template as the first worker would. Makes `dir` absolute.
void check_templates(const Node& node, Service& service, Reader& reader);
void check_hook(const Node& node, const Hook& hook, Reader& reader);

// Whether the two cannot both be bound.
bool collide(const Address& a, const Address& b);
void check_addresses(const Node& root, const Status& status, const std::vector<PlacedService>& services,
                     Problems& problems);

// Each after those in its `depends_on` and `after`, and otherwise in the given order. Reports unknown names
// and cycles.
std::vector<Service> in_start_order(std::vector<PlacedService> services, Problems& problems);

}  // namespace kume::config
