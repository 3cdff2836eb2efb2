#include "cli/main.h"

#include "daemon/run.h"

int main(int argc, char** argv) {
  if (const auto status = kume::daemon::run_internal(argc, argv)) return *status;
  return kume::cli::main(argc, argv);
}
