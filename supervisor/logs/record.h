#pragma once

#include <optional>
#include <string>

#include "common/clock.h"
#include "common/result.h"
#include "logs/event.h"

namespace kume::logs {

enum class Stream {
  out,
  err,
  kume,     // a note of ours in a service's log, such as how many lines were dropped
  event,    // from the event log
  unknown,  // a line in the raw format
};

// One line of a service's log, or one event.
struct Record {
  std::optional<WallTime> time;  // the raw format has none, and no slot or pid either
  std::string service;
  std::optional<int> slot;
  std::optional<int> pid;
  Stream stream = Stream::unknown;
  std::string text;                        // any bytes, without the newline; an event's message
  Level level = Level::info;               // of an event
  std::string kind;                        // of an event; text, since another version may have written it
  std::optional<uint64_t> peak_rss_bytes;  // these three are as in Event
  std::string limit;
  std::optional<std::string> public_message;
};

Record to_record(Event event);
// Reads what `to_json` wrote.
Result<Record> parse_event(std::string_view json);

// What stands before the text: `web.0[3070] out: `, or `web crash: ` for an event.
std::string label(const Record& record, bool colour);

// Both give one line, without the newline, that is valid UTF-8 and safe for a terminal.
// `2027-01-02 09:55:23.123 web.0[3070] out: text`, in local time. The text's own colours are
// shown if `colour`, and otherwise left out.
std::string render_text(const Record& record, bool colour);
// {"time","service","slot","pid","stream","text"}; an event has "level", "kind" and "message" instead of the
// last two.
std::string render_json(const Record& record);
// `,"json":{...}` if a worker's line is a JSON object itself. It follows "text" in `render_json`.
void append_nested_json(std::string& out, std::string_view text);

}  // namespace kume::logs
