#pragma once

namespace kume {

// What a `supervisor` command exits with.
enum class ExitStatus {
  ok = 0,
  failed = 1,
  bad_input = 2,
  not_running = 3,
  done_with_losses = 4,  // a `restart` or `reload` was carried out, but cut a request or had to kill a worker
};

}  // namespace kume
