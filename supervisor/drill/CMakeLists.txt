kume_library(drill PUBLIC kume_os PRIVATE kume_control Boost::json)
