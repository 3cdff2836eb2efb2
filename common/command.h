#pragma once

#include <optional>
#include <string>
#include <vector>

namespace kume {

// What a client may ask a running supervisor to do.
struct Command {
  enum class Verb { start, stop, restart, scale, signal, reload, upgrade, shutdown };
  Verb verb = Verb::start;
  std::vector<std::string> services;  // names or globs
  bool all = false;
  int number = 0;           // scale: workers; signal: the signal
  std::optional<int> slot;  // signal: this slot alone
  bool dry_run = false;     // reload
  bool prune = false;       // reload
  bool kill = false;        // shutdown: SIGKILL at once
  bool watched = false;     // restart: a watched file has changed, so nothing is proven or waited for
};

}  // namespace kume
