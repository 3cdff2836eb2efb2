kume_library(logs PUBLIC kume_config PRIVATE Boost::json)
