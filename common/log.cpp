#include "common/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

namespace kume {

void log_line(std::string_view line, std::FILE* stream) {
  using Sink = spdlog::sinks::stdout_sink_base<spdlog::details::console_mutex>;
  spdlog::logger logger("", std::make_shared<Sink>(stream));
  logger.set_pattern("%v");  // whoever reads the stream adds the time
  logger.log(spdlog::level::info, line);
}

}  // namespace kume
