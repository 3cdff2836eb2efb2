kume_library(import PUBLIC kume_config PRIVATE Boost::json)
