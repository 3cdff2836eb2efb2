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
  // Completes the write that the spool's last user was killed in.
  explicit Outputs(Spool& spool);

  void configure(const std::string& service, const config::Logs& settings);
  void forget(const std::string& service) { services_.erase(service); }

  // Writes and consumes the first `length` bytes of the lane, as lines.
  void write(Lane& lane, size_t length);
  // The source's lines near the end of its service's files.
  Tail recall(const Source& source);
  // The console is the service's only log, and is behind but moving: leave the output in its pipe.
  bool must_wait(const std::string& service);

  // Reports losses, and lets go of idle files and memory. True if it should be called again.
  bool tidy();
  void drain_console();
  std::map<std::string, Capture::Dropped> dropped();

 private:
  struct Service {
    config::Logs settings;
    LogFile file;
    bool written = false;  // since the last `tidy`
    std::string failure;   // why lines are being dropped
  };

  Service& service(const std::string& name);
  void recover(const Intent& intent);
  void write_file(Service& to, Lane& lane, const Record& origin, size_t length);
  void show(const Service& to, const Record& origin, std::string_view lines);
  void drop(Service& to, const std::string& name, const LogFile::Shortfall& shortfall);
  bool report_file_losses(Service& to, const std::string& name);
  void collect_console_losses();
  void announce(Level level, EventKind kind, const std::string& name, std::string message);

  Spool& spool_;
  Console console_;
  std::map<std::string, Service> services_;
  std::map<std::string, uint64_t> unshown_;  // console losses that no event tells of yet
  std::string buffer_;
};

}  // namespace kume::logs
