#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/event_loop.h"
#include "common/result.h"
#include "config/spec.h"

namespace kume::logs {

// One process's output. The fds are the non-blocking read ends of its pipes, or the masters of its
// terminals, borrowed until `detach`.
struct Source {
  uint64_t id = 0;  // never 0, never used twice with one spool
  std::string service;
  int slot = 0;
  int pid = 0;
  int out = -1;
  int err = -1;
};

// Memory that outlives the capturing process. Whatever has left a pipe and is not yet in a log is here.
Result<Fd> create_spool();

// Carries lines from pipes to log files and the console (fd 1). It runs in the keeper. If that is killed
// at any moment, a new Capture on the same spool, given the same settings and sources, goes on with no
// line lost or doubled in the files.
class Capture {
 public:
  static Result<std::unique_ptr<Capture>> open(EventLoop& loop, int spool);
  virtual ~Capture() = default;

  // Comes before the service's sources, and again when its settings change. The name "" is for events.
  virtual void configure(const std::string& service, const config::Logs& settings) = 0;
  // The service is gone, and its sources are detached.
  virtual void forget(const std::string& service) = 0;
  virtual void attach(const Source& source) = 0;
  // A pipe of the supervisor's events, one `to_json` line each. The caller must keep it open.
  virtual void attach_events(int pipe) = 0;
  // Call this once the previous Capture's surviving sources have been attached. It writes out what the spool
  // still holds of the others.
  virtual void resume() = 0;

  // Takes in what the source has written so far, and gives its last few lines, an unfinished one
  // included, without colours and cut to a length fit for a message.
  virtual std::vector<std::string> last_lines(uint64_t id) = 0;
  // What a terminal would show of the source: its last few lines, and what it has written after them.
  struct Recent {
    std::vector<std::string> lines;
    std::string unfinished;
  };
  virtual Recent recent(uint64_t id) const = 0;
  // From now on `observer` is shown each source's bytes as they come, finished lines or not.
  using Observer = std::function<void(uint64_t id, std::string_view bytes)>;
  virtual void observe(Observer observer) = 0;
  // Takes in what the source has written so far, ends an unfinished line, and lets go of the pipes.
  virtual void detach(uint64_t id) = 0;
  // Before an exit: takes in what every pipe holds, and gives the console a bounded time to catch up.
  // Unfinished lines stay in the spool.
  virtual void flush() = 0;

  struct Dropped {
    uint64_t file = 0;
    uint64_t console = 0;
  };
  // Lines that could not be written since the spool was made, by service.
  virtual std::map<std::string, Dropped> dropped() const = 0;
};

}  // namespace kume::logs
