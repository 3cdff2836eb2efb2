#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/terminal.h"
#include "cli/view.h"
#include "control/backend.h"

namespace kume::cli {

// What `top` knows and what it is showing. Its text is safe for a terminal.
struct TopScreen {
  View view;
  std::string lost;  // why the supervisor does not answer; empty if it does
  std::vector<std::string> events;
  std::vector<std::string> log;  // of the chosen service
  std::string message;           // the progress or outcome of a command
  std::string chosen;            // a service's name
  bool showing_log = false;
  size_t scrolled = 0;                       // workers from the top, or log lines from the end
  std::optional<control::Command> proposed;  // waits for a yes

  const View::Service* service() const;
  // Gives the command that the key calls for, if any.
  std::optional<control::Command> press(const std::string& key, Terminal::Size size);
  std::vector<std::string> lines(Terminal::Size size, bool colour);
};

}  // namespace kume::cli
