kume_library(drill PUBLIC kume_api PRIVATE kume_os Boost::json)
