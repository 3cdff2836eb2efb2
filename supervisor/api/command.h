#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/command.h"
#include "common/exit_status.h"
#include "common/result.h"

// What a client may ask the supervisor to do, and how that ended. See docs/reference/api.md.
namespace kume::api {

using kume::Command;

struct MovedTo {
  std::string dir;
  std::string commit;

  static void fields(auto& self, auto& visit) {
    visit("dir", self.dir);
    visit("commit", self.commit);
  }
};

struct Outcome {
  ExitStatus status = ExitStatus::ok;
  std::string message;                  // may have several lines
  std::vector<std::string> last_lines;  // of the worker that failed, as written
  int connections_cut = 0;
  std::vector<std::string> services;  // those that it acted on
  std::optional<MovedTo> release;     // of a deploy or a rollback

  static void fields(auto& self, auto& visit) {
    visit("status", self.status);
    visit("message", self.message);
    visit("last_lines", self.last_lines);
    visit("connections_cut", self.connections_cut);
    visit("services", self.services);
    visit("release", self.release);
  }
};

std::string verb_name(Command::Verb verb);
std::optional<Command::Verb> find_verb(std::string_view name);

std::string command_json(const Command& command);
Result<Command> parse_command(Command::Verb verb, std::string_view json);

}  // namespace kume::api
