kume_library(config PUBLIC kume_common PRIVATE yaml-cpp Boost::json)
