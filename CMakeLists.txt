cmake_minimum_required(VERSION 3.22)
project(kume VERSION 0.1.1 LANGUAGES C CXX)

option(KUME_WERROR "Treat compiler warnings as errors" OFF)
option(KUME_TESTS "Build the tests" OFF)
set(KUME_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

include(GNUInstallDirs)
include(cmake/Toolchain.cmake)
include(cmake/Library.cmake)
include(cmake/StartUp.cmake)

find_package(Threads REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(yaml-cpp REQUIRED)
# Linking Boost statically spares each start a library, but some distributions ship only the shared one.
find_library(BOOST_JSON_ARCHIVE libboost_json.a)
if(BOOST_JSON_ARCHIVE)
  set(Boost_USE_STATIC_LIBS ON CACHE BOOL "Link Boost statically")
endif()
find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS json)
include(cmake/Poco.cmake)

add_subdirectory(common)
add_subdirectory(supervisor)
add_subdirectory(worker)
include(cmake/Install.cmake)

if(KUME_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
