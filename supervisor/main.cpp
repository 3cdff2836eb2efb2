#include "cli/main.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include <malloc.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "runtime/run.h"

int main(int argc, char** argv) {
  // The threads allocate little, so an arena for each would only hold on to memory.
  ::mallopt(M_ARENA_MAX, 1);

  // Writing to a closed pipe then fails with EPIPE instead of killing the process.
  sigset_t pipe;
  ::sigemptyset(&pipe);
  ::sigaddset(&pipe, SIGPIPE);
  ::sigprocmask(SIG_BLOCK, &pipe, nullptr);

  const auto internal = kume::runtime::run_internal(argc, argv);
  const int status = internal ? *internal : kume::cli::main(argc, argv);
  std::fflush(nullptr);
#ifdef __SANITIZE_ADDRESS__
  __lsan_do_leak_check();
#endif
  // A client's thread may still be ending, and needs the static objects to the last.
  std::quick_exit(status);
}
