kume_library(drill PUBLIC kume_control PRIVATE kume_os Boost::json)
