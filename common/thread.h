#pragma once

#include <csignal>
#include <system_error>
#include <thread>

#include "common/result.h"

namespace kume {

// Starts a thread that takes no signal, so that each reaches the loop's signalfd and SIGPIPE is an error. It
// fails at the limit on tasks.
template <class... Call>
Result<std::thread> start_thread(Call&&... call) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);  // a thread starts with its maker's mask
  Result<std::thread> started;
  try {
    started = std::thread(std::forward<Call>(call)...);
  } catch (const std::system_error& refusal) {
    started = error("cannot start a thread: {}", refusal.what());
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return started;
}

}  // namespace kume
