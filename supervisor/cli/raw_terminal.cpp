#include "cli/raw_terminal.h"

#include <unistd.h>

#include "common/file.h"

namespace kume::cli {

RawTerminal::RawTerminal(const termios& saved) : saved_(saved) {
  termios raw = saved;
  ::cfmakeraw(&raw);
  raw.c_oflag = saved.c_oflag;  // a worker's terminal adds no carriage returns, so this one must
  ::tcsetattr(STDIN_FILENO, TCSANOW, &raw);
}

RawTerminal::~RawTerminal() {
  // Colours, the hidden cursor, application keys, mouse reports and bracketed paste.
  constexpr std::string_view kReset = "\x1b[0m\x1b[?25h\x1b[?1l\x1b>\x1b[?1000;1002;1003;1006;2004l";
  const std::string last = fmt::format("{}{}{}", other_screen_ ? "\x1b[?1049l" : "",
                                       ::isatty(STDOUT_FILENO) != 0 ? kReset : "", mid_line_ ? "\n" : "");
  (void)write_all(STDOUT_FILENO, last);
  ::tcsetattr(STDIN_FILENO, TCSANOW, &saved_);
}

void RawTerminal::show(std::string_view bytes) {
  if (bytes.empty()) return;
  constexpr std::string_view kScreen = "\x1b[?1049";
  if (const size_t at = bytes.rfind(kScreen); at != bytes.npos)
    other_screen_ = bytes.substr(at + kScreen.size()).starts_with('h');
  mid_line_ = !bytes.ends_with('\n');
  (void)write_all(STDOUT_FILENO, bytes);
}

}  // namespace kume::cli
