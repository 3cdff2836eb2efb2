# The archive, where there is one, spares each command a library to load.
find_library(ZLIB_LIBRARY NAMES libz.a z REQUIRED)
find_package(ZLIB REQUIRED)

kume_library(logs PUBLIC kume_config PRIVATE Boost::json ZLIB::ZLIB)
