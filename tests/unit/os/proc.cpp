#include "os/proc.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "catch.h"

namespace kume::os {

TEST_CASE("a process's stat is read past any name, until it is reaped") {
  const pid_t child = ::fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    ::prctl(PR_SET_NAME, "a) R 1 (b) ");
    ::_exit(7);
  }
  siginfo_t ended{};
  REQUIRE(::waitid(P_PID, child, &ended, WEXITED | WNOWAIT) == 0);
  const ProcStat zombie = read_stat(child).value_or(ProcStat{});
  ::waitpid(child, nullptr, 0);

  CHECK(zombie.state == 'Z');
  CHECK(zombie.has_ended());
  CHECK(zombie.parent == ::getpid());
  CHECK(zombie.wait_status == W_EXITCODE(7, 0));
  CHECK(!read_stat(child));

  const ProcStat own = read_stat(::getpid()).value_or(ProcStat{});
  CHECK(!own.has_ended());
  CHECK(own.threads >= 1);
  CHECK(own.rss_bytes > 0);
  CHECK(own.started > Duration::zero());
  CHECK(own.started <= zombie.started);
}

TEST_CASE("a labelled number is found after blanks, and a missing one is 0") {
  CHECK(number_after("Name:\tx\nSigIgn:\t00ff\n", "\nSigIgn:", 16) == 255);
  CHECK(number_after("Pss:    12 kB", "Pss:") == 12);
  CHECK(number_after("Pss:", "Pss:") == 0);
  CHECK(number_after("Rss: 3", "Pss:") == 0);
}

}  // namespace kume::os
