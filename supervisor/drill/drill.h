#pragma once

#include <string>
#include <string_view>

#include "api/client.h"
#include "common/result.h"

// `supervisor drill`: kills and restarts a service's workers under load, and reports what was lost.
namespace kume::drill {

struct Options {
  std::string service;
  std::string path = "/";
  bool yes = false;  // do not ask before killing
  bool json = false;
};

// Gives the report to `show` as it grows, and says whether every promise was kept.
api::ClientResult<bool> run(const api::Client& client, const Options& options,
                            void (*show)(std::string_view));

}  // namespace kume::drill
