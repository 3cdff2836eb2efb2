#include "logs/outputs.h"

#include <utility>

#include "logs/cursor.h"
#include "logs/parse.h"

namespace kume::logs {
namespace {

constexpr size_t kMaxWrite = size_t{512} << 10;

config::LogFormat file_format(const Record& origin, const config::Logs& settings) {
  return origin.stream == Stream::event ? config::LogFormat::raw : settings.format;  // events come as JSON
}

std::string lines_text(uint64_t count) { return fmt::format("{} line{}", count, count == 1 ? "" : "s"); }

}  // namespace

Outputs::Outputs(Spool& spool) : spool_(spool) {
  if (const auto intent = spool_.interrupted()) recover(*intent);
}

void Outputs::recover(const Intent& intent) {
  Record origin = intent.lane->origin();
  origin.time = intent.time;
  LogFile file(std::string(intent.dir), origin.service, 0);
  const uint64_t arrived = file.reopen(intent.mark);
  if (arrived == 0) return spool_.finish(*intent.lane, 0);
  frame(file_framing(origin, intent.format), intent.lane->bytes().substr(0, intent.length), buffer_);
  if (const auto shortfall = file.append(buffer_, arrived)) {
    Losses& losses = spool_.losses(origin.service);
    losses.file += shortfall->lines;
    losses.unreported += shortfall->lines;
  }
  spool_.finish(*intent.lane, intent.length);
}

void Outputs::configure(const std::string& service, const config::Logs& settings) {
  const auto known = services_.find(service);
  if (known != services_.end() && known->second.settings == settings) return;
  services_.insert_or_assign(service, Service{settings, LogFile(settings.dir, service, settings.keep)});
}

// A service that went away while no one was capturing gets the top-level settings.
Outputs::Service& Outputs::service(const std::string& name) {
  if (const auto known = services_.find(name); known != services_.end()) return known->second;
  const auto top = services_.find("");
  configure(name, top == services_.end() ? config::Logs{.files = false} : top->second.settings);
  return services_.at(name);
}

void Outputs::write(Lane& lane, size_t length) {
  Record origin = lane.origin();
  origin.time = WallClock::now();
  Service& to = service(origin.service);
  const std::string_view lines = lane.bytes().substr(0, length);  // consuming them does not move them
  if (to.settings.files) {
    write_file(to, lane, origin, length);
  } else {
    lane.consume(length);
  }
  show(to, origin, lines);
}

void Outputs::write_file(Service& to, Lane& lane, const Record& origin, size_t length) {
  const config::LogFormat format = file_format(origin, to.settings);
  const Framing framing = file_framing(origin, format);
  to.written = true;
  // No line may come between a gap and the note that tells of it.
  Result<FileMark> mark = report_file_losses(to, origin.service) ? to.file.prepare() : Error{to.failure};
  while (mark) {
    const uint64_t room = to.settings.max_size - std::min(mark->size, to.settings.max_size);
    buffer_.clear();
    const size_t taken = frame(framing, lane.bytes().substr(0, length), buffer_, std::min(room, kMaxWrite),
                               mark->size == 0 || room > kMaxWrite);
    if (taken == 0 || (mark->size > 0 && buffer_.size() > room)) {
      mark = to.file.rotate();
      continue;
    }
    spool_.begin({&lane, taken, *origin.time, format, to.settings.dir, *mark});
    auto shortfall = to.file.append(buffer_);
    spool_.finish(lane, taken);
    length -= taken;
    if (shortfall) {
      shortfall->lines += count_lines(lane.bytes().substr(0, length));
      drop(to, origin.service, *shortfall);
      return lane.consume(length);
    }
    if (length == 0) return;
    mark = to.file.prepare();
  }
  drop(to, origin.service, {mark.error(), count_lines(lane.bytes().substr(0, length))});
  lane.consume(length);
}

void Outputs::show(const Service& to, const Record& origin, std::string_view lines) {
  if (!to.settings.console || console_.discards()) return;
  // Where the console is the only log, `must_wait` bounds the queue.
  if (console_.queue().has_room(origin.service) || (!to.settings.files && !console_.queue().stalled())) {
    return console_.show(origin, lines, to.settings.format);
  }
  const size_t count = count_lines(lines);
  spool_.losses(origin.service).console += count;
  unshown_[origin.service] += count;
}

Tail Outputs::recall(const Source& source) {
  constexpr size_t kMaxRead = size_t{256} << 10;  // all logging waits meanwhile
  const config::Logs& settings = service(source.service).settings;
  if (!settings.files) return {};
  auto cursor = Cursor::open({settings.dir, source.service}, false);
  std::vector<std::string> newest_first;
  for (size_t read = 0; cursor && read < kMaxRead && newest_first.size() < Tail::kLines;) {
    const Result<Cursor::Line> line = cursor->previous();
    const Cursor::Line text = line ? *line : Cursor::Line();
    if (!text) break;
    read += text->size() + 1;
    Record record = parse_line(source.service, *text);
    if (record.pid == source.pid && record.slot == source.slot)
      newest_first.push_back(std::move(record.text));
  }
  Tail tail;
  for (; !newest_first.empty(); newest_first.pop_back()) tail.add(newest_first.back() + '\n');
  return tail;
}

bool Outputs::must_wait(const std::string& name) {
  const config::Logs& settings = service(name).settings;
  return !settings.files && settings.console && !console_.queue().has_room(name) &&
         !console_.queue().stalled();
}

void Outputs::drop(Service& to, const std::string& name, const LogFile::Shortfall& shortfall) {
  Losses& losses = spool_.losses(name);
  losses.file += shortfall.lines;
  losses.unreported += shortfall.lines;
  if (std::exchange(to.failure, shortfall.cause.message).empty() && !to.failure.empty()) {
    announce(Level::error, EventKind::log_failed, name,
             to.failure + "; lines are dropped until it can be written");
  }
}

// Puts a note where the lines are missing. False while that too cannot be written.
bool Outputs::report_file_losses(Service& to, const std::string& name) {
  const auto found = spool_.all_losses().find(name);
  if (found == spool_.all_losses().end() || found->second->unreported == 0 || !to.settings.files) return true;
  const std::string message = fmt::format("dropped {}: {}", lines_text(found->second->unreported),
                                          to.failure.empty() ? "the log could not be written" : to.failure);
  Record note{.time = WallClock::now(), .service = name, .stream = Stream::kume};
  std::string line;
  if (name.empty()) {
    line = to_json({*note.time, Level::warning, EventKind::log_dropped, name, {}, {}, message}) + '\n';
  } else {
    const bool json = to.settings.format == config::LogFormat::json;
    frame(file_framing(note, json ? config::LogFormat::json : config::LogFormat::text), message, line);
  }
  // On a full disk, a note may fit into the file's last block where no lines would.
  if (!to.file.has_space() || to.file.append(line)) return false;
  found->second->unreported = 0;
  to.failure.clear();
  if (!name.empty()) announce(Level::warning, EventKind::log_dropped, name, message);
  return true;
}

// An event of the capture's own. It is not spooled: a kill may lose it, but not the counts it tells of.
void Outputs::announce(Level level, EventKind kind, const std::string& name, std::string message) {
  const std::string line = to_json({WallClock::now(), level, kind, name, {}, {}, std::move(message)}) + '\n';
  Service& events = service("");
  if (events.settings.files && events.file.prepare()) events.file.append(line);
  show(events, {.stream = Stream::event}, line);
}

void Outputs::collect_console_losses() {
  for (const auto& [name, count] : console_.queue().take_losses()) spool_.losses(name).console += count;
}

bool Outputs::tidy() {
  std::string().swap(buffer_);
  collect_console_losses();
  if (console_.queue().empty()) {
    for (const auto& [name, count] : std::exchange(unshown_, {})) {
      announce(Level::warning, EventKind::console_dropped, name,
               fmt::format("dropped {} from the console, which did not keep up", lines_text(count)));
    }
  }
  bool again = !console_.queue().empty();
  for (auto& [name, one] : services_) {
    again |= !report_file_losses(one, name) || one.written;
    if (!std::exchange(one.written, false)) one.file.close();
  }
  return again;
}

void Outputs::drain_console() {
  console_.queue().drain();
  collect_console_losses();
}

std::map<std::string, Capture::Dropped> Outputs::dropped() {
  collect_console_losses();
  std::map<std::string, Capture::Dropped> all;
  for (const auto& [name, losses] : spool_.all_losses()) all[name] = {losses->file, losses->console};
  return all;
}

}  // namespace kume::logs
