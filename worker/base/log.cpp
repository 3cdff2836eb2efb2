#include "base/log.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

namespace kume {

void log_line(std::string_view line) {
  static const auto logger = [] {
    auto made = spdlog::stderr_logger_mt("worker");
    made->set_pattern("%n: %v");
    return made;
  }();
  logger->info(line);
}

}  // namespace kume
