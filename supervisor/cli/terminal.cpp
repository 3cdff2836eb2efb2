#include "cli/terminal.h"

#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <csignal>

#include "cli/table.h"
#include "common/environment.h"
#include "common/file.h"
#include "os/self.h"

namespace kume::cli {
namespace {

std::vector<std::string> keys_in(std::string_view bytes) {
  constexpr std::pair<std::string_view, const char*> kNamed[] = {
      {"A", "up"},   {"B", "down"},  {"5~", "pageup"}, {"6~", "pagedown"},
      {"H", "home"}, {"1~", "home"}, {"F", "end"},     {"4~", "end"}};
  std::vector<std::string> keys;
  while (!bytes.empty()) {
    size_t length = 1;
    if (bytes.starts_with("\x1b[") || bytes.starts_with("\x1bO")) {
      length = std::min(bytes.find_first_not_of("0123456789;", 2), bytes.size() - 1) + 1;
      for (const auto& [code, name] : kNamed) {
        if (bytes.substr(2, length - 2) == code) keys.emplace_back(name);
      }
    } else {
      keys.emplace_back(bytes[0] == '\x1b' ? "escape" : bytes.substr(0, 1));
    }
    bytes.remove_prefix(length);
  }
  return keys;
}

}  // namespace

Result<std::unique_ptr<Terminal>> Terminal::open() {
  termios saved{};
  if (::isatty(STDOUT_FILENO) == 0 || ::tcgetattr(STDIN_FILENO, &saved) != 0 ||
      environment("TERM") == "dumb") {
    return error("top needs a terminal; use `status` in a script or a pipe");
  }
  Fd signals = KUME_TRY(os::read_signals({SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH, SIGTSTP, SIGCONT}));
  std::unique_ptr<Terminal> terminal(new Terminal(std::move(signals), saved));
  terminal->take();
  return terminal;
}

Terminal::~Terminal() { give_back(); }

void Terminal::take() {
  termios raw = saved_;
  raw.c_lflag &= ~(ICANON | ECHO);
  raw.c_cc[VMIN] = 1;
  raw.c_cc[VTIME] = 0;
  ::tcsetattr(STDIN_FILENO, TCSANOW, &raw);
  (void)write_all(STDOUT_FILENO, "\x1b[?1049h\x1b[?25l");  // the other screen, with no cursor
  shown_.clear();
}

void Terminal::give_back() {
  (void)write_all(STDOUT_FILENO, "\x1b[?25h\x1b[?1049l");
  ::tcsetattr(STDIN_FILENO, TCSANOW, &saved_);
}

Terminal::Size Terminal::size() const {
  winsize size{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row == 0 || size.ws_col == 0) return {};
  return {size.ws_row, size.ws_col};
}

void Terminal::draw(const std::vector<std::string>& lines) {
  const Size room = size();
  shown_.resize(room.rows, "\n");  // equal to no line
  std::string out;
  for (size_t row = 0; row < room.rows; ++row) {
    std::string line(row < lines.size() ? clipped(lines[row], room.columns) : "");
    std::ranges::replace(line, '\t', ' ');
    if (line != shown_[row]) out += fmt::format("\x1b[{}H\x1b[K{}\x1b[0m", row + 1, line);
    shown_[row] = std::move(line);
  }
  (void)write_all(STDOUT_FILENO, out);
}

std::vector<std::string> Terminal::wait(int wake) {
  pollfd waits[] = {{STDIN_FILENO, POLLIN, 0}, {signals_.get(), POLLIN, 0}, {wake, POLLIN, 0}};
  ::poll(waits, std::size(waits), -1);
  while (const int signal = os::next_signal(signals_).number) {
    if (signal == SIGTSTP) {
      give_back();
      ::raise(SIGSTOP);
    } else if (signal == SIGCONT) {
      take();
    } else if (signal == SIGWINCH) {
      shown_.clear();
    } else {
      return {"quit"};
    }
  }
  if (waits[0].revents == 0) return {};
  char bytes[256];
  const ssize_t got = ::read(STDIN_FILENO, bytes, sizeof bytes);
  if (got <= 0) return {"quit"};
  return keys_in({bytes, static_cast<size_t>(got)});
}

}  // namespace kume::cli
