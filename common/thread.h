#pragma once

#include <csignal>
#include <system_error>
#include <thread>

#include "common/result.h"

namespace kume {

// Starts a thread with all signals blocked, so that they reach the loop's signalfd and a broken pipe gives
// EPIPE. Returns an error if the limit on tasks has been reached.
template <class... Call>
Result<std::thread> start_thread(Call&&... call) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);  // a new thread inherits this mask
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
