// A line as the log's reader finds it, and as a worker may print it.
#include "logs/framing.h"
#include "logs/parse.h"
#include "logs/query.h"
#include "logs/text.h"
#include "targets.h"

namespace kume::fuzz {
namespace {

using namespace logs;

const WallTime kNow = WallClock::from_time_t(1800000000);

void check_reading(const std::string& service, std::string_view line) {
  const Record record = parse_line(service, line);
  for (const std::string& shown : {render_text(record, false), render_json(record)}) {
    require(terminal_safe(shown) == shown, "a record is shown as one harmless line", shown);
  }
  if (!record.time) return require(record.text == line, "a raw line is kept whole");
  const Record again = parse_line(service, render_json(record));
  require(render_json(again) == render_json(record), "a record's JSON reads back", render_json(record));
}

void check_writing(config::LogFormat format, std::string_view line, const std::string& expected) {
  const Record origin{kNow, "web", 1, 42, Stream::err};
  std::string file;
  frame(file_framing(origin, format), std::string(line) + '\n', file);
  require(file.find('\n') == file.size() - 1, "a line stays one line", file);
  file.pop_back();
  const Record read = parse_line("web", file);
  require(read.time == kNow && read.slot == 1 && read.pid == 42 && read.stream == Stream::err,
          "no text can forge its origin", file);
  require(read.text == expected, "a line reads back", file);
  require(format != config::LogFormat::text ||
              parse_line("web", file, true).text == line.substr(0, line.size() - line.ends_with('\r')),
          "a text file gives the program's bytes back", file);
}

}  // namespace

void log_lines(std::string_view input) {
  const std::string_view line = input.substr(0, input.find('\n'));
  check_reading("web", line);
  check_reading("", line);
  check_writing(config::LogFormat::json, line, valid_utf8(line));
  check_writing(config::LogFormat::text, line,
                terminal_safe(line.substr(0, line.size() - line.ends_with('\r'))));
  if (const auto since = parse_since(line, kNow); since && line.find('-') == line.npos) {
    require(*since <= kNow, "a time without a date is in the past");
  }
}

}  // namespace kume::fuzz
