#pragma once

#include <string>
#include <string_view>

#include "config/spec.h"
#include "logs/console_queue.h"
#include "logs/framing.h"

namespace kume::logs {

// Standard output, formatted for what it is connected to: a terminal, the journal, or a pipe or file.
class Console {
 public:
  Console();

  // Lines from one origin (a record without text), or events as JSON. Never waits.
  void show(const Record& origin, std::string_view lines, config::LogFormat format);
  ConsoleQueue& queue() { return queue_; }
  bool discards() const { return discards_; }

 private:
  Framing framing(const Record& origin, config::LogFormat format) const;
  std::string render_events(std::string_view lines, config::LogFormat format) const;

  ConsoleQueue queue_;
  bool discards_ = false;  // it is /dev/null, or closed
  bool terminal_ = false;
  bool colour_ = false;
  bool journal_ = false;
};

}  // namespace kume::logs
