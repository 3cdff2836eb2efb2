kume_library(api PUBLIC kume_config kume_logs kume_net kume_os PRIVATE Boost::json)
