kume_library(probes PUBLIC kume_config PRIVATE kume_framing kume_os Boost::headers)
