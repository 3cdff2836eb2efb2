#pragma once

#include <string>

#include "api/status.h"

// The answers that are not JSON.
namespace kume::server {

// Prometheus's text format.
std::string metrics_document(const api::Status& snapshot);

// The dashboard. It holds no data. Only the style and script that carry `nonce` may take effect.
std::string dashboard_page(const std::string& nonce);

}  // namespace kume::server
