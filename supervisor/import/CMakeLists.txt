kume_library(import PUBLIC kume_config kume_os PRIVATE Boost::json)
