#pragma once

namespace kume {

// What a `supervisor` command exits with.
enum class ExitStatus {
  ok = 0,
  failed = 1,
  bad_input = 2,
  not_running = 3,
  done_with_losses = 4,  // workers were replaced, but that cut a request or had to kill one
};

}  // namespace kume
