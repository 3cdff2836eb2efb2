#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/exit_status.h"
#include "common/result.h"

// What a client may ask the supervisor to do, and how that ended. See docs/api.md.
namespace kume::api {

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
};

struct Outcome {
  ExitStatus status = ExitStatus::ok;
  std::string message;                  // may have several lines
  std::vector<std::string> last_lines;  // of the worker that failed, as written
  int connections_cut = 0;

  static void fields(auto& self, auto& visit) {
    visit("status", self.status);
    visit("message", self.message);
    visit("last_lines", self.last_lines);
    visit("connections_cut", self.connections_cut);
  }
};

std::string verb_name(Command::Verb verb);
std::optional<Command::Verb> find_verb(std::string_view name);

std::string command_json(const Command& command);
Result<Command> parse_command(Command::Verb verb, std::string_view json);

}  // namespace kume::api
