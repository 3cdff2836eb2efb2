find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp REQUIRED)

kume_library(cli PRIVATE kume_control kume_daemon kume_drill kume_import Boost::json)
target_include_directories(kume_cli SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
