#pragma once

#include <optional>
#include <string>

#include "common/address.h"
#include "http/server.h"
#include "routes/policy.h"

namespace kume {

struct Options {
  Address listen{.host = "127.0.0.1", .port = 8430};
  size_t pool_threads = 4;
  std::optional<size_t> pool_queue;
  http::Timeouts timeouts;
  std::string store;  // empty for the default
  Duration store_timeout = std::chrono::seconds(2);
  routes::Policy policy;
  std::string text_to_print;  // of --help or --version, after which the program ends
};

Result<Options> parse_options(int argc, char** argv);

}  // namespace kume
