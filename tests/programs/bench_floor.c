// bench_floor N PROGRAM: the least that a manager can do. Starts N copies, and another whenever one ends.
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void spawn(char** command) {
  // NOLINTNEXTLINE(bugprone-unsafe-functions,clang-analyzer-security.insecureAPI.vfork): the point of it
  if (vfork() == 0) {
    execv(command[0], command);
    _exit(127);
  }
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  for (long left = strtol(argv[1], NULL, 10); left > 0; --left) spawn(argv + 2);
  int status = 0;
  while (wait(&status) > 0 && WIFSIGNALED(status)) spawn(argv + 2);
  return 1;
}
