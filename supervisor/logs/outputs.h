#pragma once

#include <map>
#include <string>
#include <string_view>

#include "logs/capture.h"
#include "logs/console.h"
#include "logs/log_file.h"
#include "logs/spool.h"
#include "logs/tail.h"

namespace kume::logs {

// Takes lines from the spool to each service's file and to the console, and accounts for those it cannot.
class Outputs {
 public:
  // If the previous keeper was killed in the middle of a write, this completes it.
  explicit Outputs(Spool& spool);

  void configure(const std::string& service, const config::Logs& settings);
  void forget(const std::string& service) { services_.erase(service); }

  // Writes and consumes the first `length` bytes of the buffer, as lines.
  void write(PipeBuffer& buffer, size_t length);
  // The source's lines near the end of its service's files.
  Tail read_tail(const Source& source);
  // Whether the service's output should stay in its pipe for now: the console is its only log, and is behind
  // but not stalled.
  bool must_wait(const std::string& service);

  // Reports dropped lines, closes idle files and frees memory. True if it should be called again.
  bool clean_up();
  void drain_console();
  std::map<std::string, Capture::Dropped> dropped();

 private:
  struct Service {
    config::Logs settings;
    LogFile file;
    bool written = false;  // since the last `clean_up`
    std::string failure;   // why lines are being dropped
  };

  Service& service(const std::string& name);
  void recover(const PendingWrite& pending);
  void write_file(Service& to, PipeBuffer& buffer, const Record& origin, size_t length);
  void show(const Service& to, const Record& origin, std::string_view lines);
  void drop(Service& to, const std::string& name, const LogFile::WriteFailure& failed);
  bool report_file_losses(Service& to, const std::string& name);
  void collect_console_losses();
  void log_event(Level level, EventKind kind, const std::string& name, std::string message);

  Spool& spool_;
  Console console_;
  std::map<std::string, Service> services_;
  std::map<std::string, uint64_t>
      unreported_console_;  // lines dropped from the console, not yet reported in an event
  std::string formatted_;
};

}  // namespace kume::logs
