#pragma once

#include <functional>
#include <string>

#include "common/result.h"
#include "config/spec.h"
#include "logs/record.h"

namespace kume::monitor {

// Says nothing of the URL, which is a secret.
struct DeliveryError {
  std::string message;
  bool refused = false;  // the server has said that it will not take it, so trying again is unlikely to help
};

// Makes one attempt to send an event. Each step of that may take ten seconds.
using Deliver = std::function<Result<std::monostate, DeliveryError>(const logs::Record& event)>;

// It reads $SSL_CERT_FILE, so call it before giving up privileges.
Result<Deliver> prepare_delivery(const config::Notify& target);

}  // namespace kume::monitor
