#include "logs/console.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <utility>

#include "common/environment.h"
#include "logs/parse.h"

namespace kume::logs {

Console::Console() : queue_(STDOUT_FILENO) {
  struct stat status{};
  discards_ =
      ::fstat(STDOUT_FILENO, &status) != 0 || (S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3));
  terminal_ = ::isatty(STDOUT_FILENO) != 0;
  colour_ = terminal_ && environment("NO_COLOR").empty() && environment("TERM") != "dumb";
  journal_ = environment("JOURNAL_STREAM") == fmt::format("{}:{}", status.st_dev, status.st_ino);
  if (journal_) queue_.use_journal();
}

Framing Console::framing(const Record& origin, config::LogFormat format) const {
  const auto readable = colour_ ? Framing::Escape::coloured : Framing::Escape::plain;
  Framing made;
  if (format == config::LogFormat::text) {
    made = {journal_ ? label(origin, false) : render_text(origin, colour_), readable};
  } else {
    made = file_framing(origin, format);
  }
  if (format == config::LogFormat::raw && terminal_) made.escape = readable;
  // As under systemd itself, standard error is no more urgent than standard output.
  if (journal_) made.priority = "643"[static_cast<int>(origin.level)];
  return made;
}

std::string Console::render_events(std::string_view lines, config::LogFormat format) const {
  std::string out;
  while (!lines.empty()) {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    lines.remove_prefix(std::min(line.size() + 1, lines.size()));
    Record event = parse_line("", line);
    if (format == config::LogFormat::json) {
      frame({.priority = framing(event, config::LogFormat::raw).priority},
            event.public_message ? render_json(event) : line, out);
    } else {
      const std::string message = std::exchange(event.text, {});
      frame(framing(event, config::LogFormat::text), message, out);
    }
  }
  return out;
}

void Console::show(const Record& origin, std::string_view lines, config::LogFormat format) {
  std::string out;
  if (origin.stream == Stream::event) {
    out = render_events(lines, format);
  } else {
    out.reserve(2 * lines.size());
    frame(framing(origin, format), lines, out);
  }
  queue_.push(origin.service, std::move(out));
}

}  // namespace kume::logs
