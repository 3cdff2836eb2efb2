find_package(ZLIB REQUIRED)

kume_library(logs PUBLIC kume_config PRIVATE Boost::json ZLIB::ZLIB)
