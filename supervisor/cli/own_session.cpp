#include "cli/own_session.h"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <csignal>
#include <optional>
#include <vector>

#include "common/fd.h"
#include "common/file.h"
#include "os/self.h"

namespace kume::cli {
namespace {

// Copies between the caller's terminal and the child's.
class Relay {
 public:
  // `terminals` are the standard descriptors that are one.
  Relay(Fd master, const std::vector<int>& terminals)
      : master_(std::move(master)), output_(terminals.back()) {
    ::fcntl(master_.get(), F_SETFL, O_NONBLOCK);
    // A background job leaves the keyboard alone.
    const pid_t foreground = ::tcgetpgrp(STDIN_FILENO);
    reading_ = terminals[0] == STDIN_FILENO && (foreground < 0 || foreground == ::getpgrp());
    if (!reading_) return;
    ::tcgetattr(STDIN_FILENO, &saved_.emplace());
    termios raw = *saved_;
    ::cfmakeraw(&raw);
    if (::isatty(STDOUT_FILENO) == 0)
      raw.c_oflag = saved_->c_oflag;  // the rest of a pipeline writes here too
    ::tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
  }
  Relay(const Relay&) = delete;
  ~Relay() {
    // Bounded, as something that the child left behind may never stop writing.
    for (int reads = 0; reads < 64 && copy_output();) ++reads;
    if (saved_) ::tcsetattr(STDIN_FILENO, TCSADRAIN, &*saved_);
  }

  void copy_size() const {
    winsize size{};
    if (::ioctl(output_, TIOCGWINSZ, &size) == 0) ::ioctl(master_.get(), TIOCSWINSZ, &size);
  }

  void copy_until_readable(const Fd& wake) {
    while (true) {
      pollfd ready[] = {{wake.get(), POLLIN, 0},
                        {master_.get(), static_cast<short>(typed_.empty() ? POLLIN : POLLIN | POLLOUT), 0},
                        {reading_ && typed_.empty() ? STDIN_FILENO : -1, POLLIN, 0}};
      ::poll(ready, std::size(ready), -1);
      if (ready[0].revents != 0) return;
      if ((ready[1].revents & POLLIN) != 0) copy_output();
      if (ready[2].revents != 0) reading_ = !(typed_ = read_some(STDIN_FILENO)).empty();
      if (!typed_.empty())
        typed_.erase(0, std::max<ssize_t>(::write(master_.get(), typed_.data(), typed_.size()), 0));
    }
  }

 private:
  static std::string read_some(int fd) {
    std::string bytes(4096, '\0');
    bytes.resize(std::max<ssize_t>(::read(fd, bytes.data(), bytes.size()), 0));
    return bytes;
  }

  bool copy_output() const {
    const std::string bytes = read_some(master_.get());
    return !bytes.empty() && write_all(output_, bytes);
  }

  Fd master_;
  int output_;
  bool reading_ = false;
  std::optional<termios> saved_;
  std::string typed_;  // not yet taken by the child's terminal
};

int await_child(pid_t child, const Fd& signals, std::optional<Relay>& relay) {
  int status = 0;
  while (::waitpid(child, &status, WNOHANG) == 0) {
    if (relay) relay->copy_until_readable(signals);
    const int signal = os::next_signal(signals).number;
    if (signal == SIGWINCH && relay) relay->copy_size();
    // It has no process group of its own for its first moment.
    if (signal != 0 && signal != SIGCHLD && signal != SIGWINCH && ::killpg(child, signal) != 0)
      ::kill(child, signal);
  }
  relay.reset();
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace

Result<> continue_in_own_session() {
  std::vector<int> terminals;
  for (const int fd : {STDIN_FILENO, STDERR_FILENO, STDOUT_FILENO}) {
    if (::isatty(fd) != 0) terminals.push_back(fd);
  }
  int master = -1;
  int slave = -1;  // the parent keeps it open too, so that the master never hangs up
  if (!terminals.empty()) {
    termios modes{};
    winsize size{};
    ::tcgetattr(terminals[0], &modes);
    ::ioctl(terminals[0], TIOCGWINSZ, &size);
    if (::openpty(&master, &slave, nullptr, &modes, &size) != 0) return errno_error("cannot make a terminal");
  }
  sigset_t taken;
  ::sigemptyset(&taken);
  for (const int signal : {SIGCHLD, SIGWINCH, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2})
    ::sigaddset(&taken, signal);
  ::sigprocmask(SIG_BLOCK, &taken, nullptr);
  std::signal(SIGCHLD, SIG_DFL);  // if it were ignored, there would be no status to wait for
  const Fd signals(::signalfd(-1, &taken, SFD_CLOEXEC));
  const pid_t child = signals ? ::fork() : -1;
  if (child < 0) return errno_error("cannot create a process");
  if (child > 0) {
    std::optional<Relay> relay;
    if (!terminals.empty()) relay.emplace(Fd(master), terminals);
    ::_exit(await_child(child, signals, relay));
  }
  ::setsid();
  if (slave >= 0) ::ioctl(slave, TIOCSCTTY, 0);
  for (const int fd : terminals) ::dup2(slave, fd);
  ::sigprocmask(SIG_UNBLOCK, &taken, nullptr);
  ::closefrom(STDERR_FILENO + 1);
  return {};
}

}  // namespace kume::cli
