#pragma once

#include <optional>
#include <string>
#include <vector>

namespace kume {

// What a client may ask a running supervisor to do.
struct Command {
  enum class Verb { start, stop, restart, scale, signal, reload, upgrade, shutdown, deploy, rollback };
  Verb verb = Verb::start;
  std::vector<std::string> services;  // names or globs
  bool all = false;
  int number = 0;           // scale: workers; signal: the signal
  std::optional<int> slot;  // signal, restart, stop: this slot alone
  bool dry_run = false;     // reload, deploy
  bool prune = false;       // reload
  bool kill = false;        // shutdown: SIGKILL at once
  bool watched = false;     // restart: a watched file has changed, so nothing is proven or waited for
  bool parallel = false;    // restart
  std::string dir;          // deploy: the release, as an absolute path
  std::string link;         // deploy, rollback: the release symlink, likewise; empty if there is only one
  std::optional<int> keep;  // deploy: delete older releases, but for this many
  std::string user;         // who sent it: a user's name, or "token"; set by the server, never by the client
};

}  // namespace kume
