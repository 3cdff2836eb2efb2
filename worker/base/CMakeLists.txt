kume_library(base PUBLIC kume_common PRIVATE spdlog::spdlog)
