kume_library(keeper PUBLIC kume_config kume_os Boost::json PRIVATE kume_logs)
