#pragma once

#include <string>

#include "os/site.h"

// `supervisor drill`: kills and restarts a service's workers under load, and reports what was lost.
namespace kume::drill {

struct Options {
  os::Site site;
  std::string service;
  std::string path = "/";
  bool yes = false;  // do not ask before killing
  bool json = false;
};

// Prints the report, and gives the command's exit status.
int run(const Options& options);

}  // namespace kume::drill
