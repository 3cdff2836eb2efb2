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
  if (const auto pending = spool_.interrupted()) recover(*pending);
}

void Outputs::recover(const PendingWrite& pending) {
  Record origin = pending.buffer->origin();
  origin.time = pending.time;
  LogFile file(std::string(pending.dir), origin.service, 0);
  const uint64_t arrived = file.reopen(pending.position);
  if (arrived == 0) return spool_.finish(*pending.buffer, 0);
  frame(file_framing(origin, pending.format), pending.buffer->bytes().substr(0, pending.length), formatted_);
  if (const auto failed = file.append(formatted_, arrived)) {
    DropCounts& losses = spool_.losses(origin.service);
    losses.file += failed->lines;
    losses.unreported += failed->lines;
  }
  spool_.finish(*pending.buffer, pending.length);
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

void Outputs::write(PipeBuffer& buffer, size_t length) {
  Record origin = buffer.origin();
  origin.time = WallClock::now();
  Service& to = service(origin.service);
  const std::string_view lines = buffer.bytes().substr(0, length);  // consuming them does not move them
  if (to.settings.files) {
    write_file(to, buffer, origin, length);
  } else {
    buffer.consume(length);
  }
  show(to, origin, lines);
}

void Outputs::write_file(Service& to, PipeBuffer& buffer, const Record& origin, size_t length) {
  const config::LogFormat format = file_format(origin, to.settings);
  const Framing framing = file_framing(origin, format);
  to.written = true;
  // After lines have been dropped, the note that says so must be written before any further line.
  Result<FilePosition> position =
      report_file_losses(to, origin.service) ? to.file.prepare() : Error{to.failure};
  while (position) {
    const uint64_t room = to.settings.max_size - std::min(position->size, to.settings.max_size);
    formatted_.clear();
    const size_t taken = frame(framing, buffer.bytes().substr(0, length), formatted_,
                               std::min(room, kMaxWrite), position->size == 0 || room > kMaxWrite);
    if (taken == 0 || (position->size > 0 && formatted_.size() > room)) {
      position = to.file.rotate();
      continue;
    }
    spool_.begin({&buffer, taken, *origin.time, format, to.settings.dir, *position});
    auto failed = to.file.append(formatted_);
    spool_.finish(buffer, taken);
    length -= taken;
    if (failed) {
      failed->lines += count_lines(buffer.bytes().substr(0, length));
      drop(to, origin.service, *failed);
      return buffer.consume(length);
    }
    if (length == 0) return;
    position = to.file.prepare();
  }
  drop(to, origin.service, {position.error(), count_lines(buffer.bytes().substr(0, length))});
  buffer.consume(length);
}

void Outputs::show(const Service& to, const Record& origin, std::string_view lines) {
  if (!to.settings.console || console_.discards()) return;
  // Where the console is the only log, `must_wait` bounds the queue.
  if (console_.queue().has_room(origin.service) || (!to.settings.files && !console_.queue().stalled())) {
    return console_.show(origin, lines, to.settings.format);
  }
  const size_t count = count_lines(lines);
  spool_.losses(origin.service).console += count;
  unreported_console_[origin.service] += count;
}

Tail Outputs::read_tail(const Source& source) {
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
    Record record = parse_line(source.service, *text, true);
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

void Outputs::drop(Service& to, const std::string& name, const LogFile::WriteFailure& failed) {
  DropCounts& losses = spool_.losses(name);
  losses.file += failed.lines;
  losses.unreported += failed.lines;
  if (std::exchange(to.failure, failed.cause.message).empty() && !to.failure.empty()) {
    log_event(Level::error, EventKind::log_failed, name,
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
  if (!name.empty()) log_event(Level::warning, EventKind::log_dropped, name, message);
  return true;
}

// Logs an event from the keeper itself. It bypasses the spool, so a kill may lose it; the counts of dropped
// lines survive.
void Outputs::log_event(Level level, EventKind kind, const std::string& name, std::string message) {
  const std::string line = to_json({WallClock::now(), level, kind, name, {}, {}, std::move(message)}) + '\n';
  Service& events = service("");
  if (events.settings.files && events.file.prepare()) events.file.append(line);
  show(events, {.stream = Stream::event}, line);
}

void Outputs::collect_console_losses() {
  for (const auto& [name, count] : console_.queue().take_losses()) spool_.losses(name).console += count;
}

bool Outputs::clean_up() {
  std::string().swap(formatted_);
  collect_console_losses();
  if (console_.queue().empty()) {
    for (const auto& [name, count] : std::exchange(unreported_console_, {})) {
      log_event(Level::warning, EventKind::console_dropped, name,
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
