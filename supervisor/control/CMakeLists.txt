kume_library(control PUBLIC kume_config kume_logs kume_os PRIVATE Poco::Net Boost::json)
