#pragma once

#include <functional>
#include <string_view>

#include "common/event_loop.h"
#include "runtime/state/event_log.h"

namespace kume::runtime {

// Notices when something, such as a cleaner of /tmp, deletes the runtime directory or a file in it.
class RuntimeDirWatch {
 public:
  // `repair` makes again whatever is missing, and says whether anything was.
  RuntimeDirWatch(EventLoop& loop, std::string path, EventLog& log, std::function<Result<bool>()> repair,
                  std::function<bool(std::string_view name)> is_needed);

 private:
  void read_events();
  void check();

  EventLoop& loop_;
  std::string path_;
  EventLog& log_;
  std::function<Result<bool>()> repair_;
  std::function<bool(std::string_view)> is_needed_;
  Fd inotify_;
  std::optional<Watch> watch_;
  std::string fault_;  // the last one reported
  Timer timer_{loop_, [this] { check(); }};
};

}  // namespace kume::runtime
