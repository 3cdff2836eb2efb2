#include "base/say.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

namespace kume {

void say_line(std::string_view line) {
  static const auto logger = [] {
    auto made = spdlog::stderr_logger_mt("worker");
    made->set_pattern("%n: %v");
    return made;
  }();
  logger->info(line);
}

}  // namespace kume
