kume_library(http PUBLIC kume_base PRIVATE Boost::headers)
