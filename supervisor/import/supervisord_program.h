#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "import/supervisord_options.h"

namespace kume::importer {

// What Kume sets for a service with a `user`, and supervisord does not.
inline const std::set<std::string> kUserVariables = {"HOME", "USER", "LOGNAME"};

// A program's service, but for its place in the start order.
struct Program {
  std::vector<Service> services;  // several if its processes differ in a way that a slot cannot express
  int64_t priority = 0;
  bool autostarts = false;  // `after` keeps no order through a service that stays stopped
};

// What the [supervisord] section gives to every program.
struct Inherited {
  Pairs environment;  // marked, as are the three below
  std::string dir;
  std::string user;
  std::string umask;
  int64_t open_files = 0;
};

Program translate_program(Options options, const std::string& name, const std::string& group, bool fastcgi,
                          const Inherited& inherited);

}  // namespace kume::importer
