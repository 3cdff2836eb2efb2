kume_library(config PUBLIC kume_common PRIVATE yaml-cpp Poco::Foundation Boost::json)
