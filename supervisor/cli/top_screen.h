#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/command.h"
#include "api/status.h"
#include "cli/terminal.h"

namespace kume::cli {

// What `top` knows and what it is showing. Its text is safe for a terminal.
struct TopScreen {
  api::Status cluster;
  std::string lost;  // why the supervisor does not answer; empty if it does
  std::vector<std::string> events;
  std::vector<std::string> log;  // of the chosen service
  std::string message;           // the progress or outcome of a command
  std::string chosen;            // a service's name
  bool showing_log = false;
  size_t scrolled = 0;                   // workers from the top, or log lines from the end
  std::optional<api::Command> proposed;  // waits for a yes

  const api::ServiceStatus* service() const;
  // Gives the command that the key calls for, if any.
  std::optional<api::Command> press(const std::string& key, Terminal::Size size);
  std::vector<std::string> lines(Terminal::Size size, bool colour);
};

}  // namespace kume::cli
