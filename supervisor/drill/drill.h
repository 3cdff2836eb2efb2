#pragma once

#include <string>
#include <string_view>

#include "common/result.h"
#include "control/client.h"

// `supervisor drill`: kills and restarts a service's workers under load, and reports what was lost.
namespace kume::drill {

struct Options {
  std::string service;
  std::string path = "/";
  bool yes = false;  // do not ask before killing
  bool json = false;
};

// Gives the report to `show` as it grows, and says whether every promise was kept. An error's code is as a
// control::Client's.
Result<bool> run(const control::Client& client, const Options& options, void (*show)(std::string_view));

}  // namespace kume::drill
