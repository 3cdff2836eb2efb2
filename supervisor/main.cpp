#include "cli/main.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "daemon/run.h"

int main(int argc, char** argv) {
  // A reader that has left is then an error like any other.
  sigset_t pipe;
  ::sigemptyset(&pipe);
  ::sigaddset(&pipe, SIGPIPE);
  ::sigprocmask(SIG_BLOCK, &pipe, nullptr);

  const auto internal = kume::daemon::run_internal(argc, argv);
  const int status = internal ? *internal : kume::cli::main(argc, argv);
  std::fflush(nullptr);
#ifdef __SANITIZE_ADDRESS__
  __lsan_do_leak_check();
#endif
  // A client's thread may still be ending, and needs the static objects to the last.
  std::quick_exit(status);
}
