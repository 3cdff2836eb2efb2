#include "os/streams.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <termios.h>

#include <cstdlib>

namespace kume::os {
namespace {

// Whether enough descriptors are left below the limit for the control socket to go on accepting commands.
// Sets errno if not.
bool leaves_reserve(const Fd& newest) {
  constexpr rlim_t kReserved = 32;
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
      static_cast<rlim_t>(newest.get()) + kReserved < limit.rlim_cur) {
    return true;
  }
  errno = EMFILE;
  return false;
}

}  // namespace

Result<Pipe> output_pipe() {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) return errno_error("cannot create a pipe");
  ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
  Pipe pipe{Fd(ends[0]), Fd(ends[1])};
  if (!leaves_reserve(pipe.write)) return errno_error("cannot create a pipe");
  return pipe;
}

Result<Pipe> output_terminal() {
  // It is nobody's controlling terminal, so the end of neither side sends a SIGHUP.
  constexpr int kFlags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  Fd master(::posix_openpt(kFlags | O_NONBLOCK));
  if (!master || ::unlockpt(master.get()) != 0) return errno_error("cannot get a terminal from /dev/ptmx");
  Fd slave(::ioctl(master.get(), TIOCGPTPEER, kFlags));
  termios modes{};
  if (!slave || !leaves_reserve(slave) || ::tcgetattr(slave.get(), &modes) != 0)
    return errno_error("cannot open a terminal");
  modes.c_oflag &= ~OPOST;
  modes.c_iflag =
      (modes.c_iflag | IUTF8) & ~IXON;  // a stray Ctrl-S in `attach` would block the worker's output
  const winsize size{.ws_row = 40, .ws_col = 120};
  if (::tcsetattr(slave.get(), TCSANOW, &modes) != 0 || ::ioctl(slave.get(), TIOCSWINSZ, &size) != 0 ||
      ::fchmod(slave.get(), 0600) != 0) {
    return errno_error("cannot set up a terminal");
  }
  return Pipe{std::move(master), std::move(slave)};
}

Result<Fd> silent_input() {
  const Pipe pipe = KUME_TRY(output_pipe());
  Fd both(::open(fmt::format("/proc/self/fd/{}", pipe.read.get()).c_str(), O_RDWR | O_CLOEXEC));
  if (!both) return errno_error("cannot open a pipe for standard input");
  ::fcntl(both.get(), F_SETPIPE_SZ, 1);  // the kernel limits the pipe memory of each user
  return both;
}

}  // namespace kume::os
