#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace kume::os {

// What a process would do with one signal, according to /proc.
struct SignalState {
  std::string program;  // the last part of its first argument
  pid_t parent = 0;
  bool in_first_group = false;  // its process group is the session leader's
  bool stopped = false;
  bool catches = false;  // it has a handler
  bool blocks = false;
  bool ignores = false;
  bool pending = false;
  bool ignores_keyboard = false;  // SIGINT and SIGQUIT

  bool is_shell() const;
};

// Nothing for a process that has ended.
std::optional<SignalState> signal_state(pid_t pid, int signal);

// Whether a shell started it with `&`. A shell makes such a command ignore the keyboard's signals and gives
// it /dev/null, read-only, as its input; a worker's own /dev/null is open for writing too.
bool is_background_command(pid_t pid, const SignalState& state);

}  // namespace kume::os
