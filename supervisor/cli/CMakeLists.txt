find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp REQUIRED)

kume_library(cli PRIVATE kume_server kume_deploys kume_runtime kume_drill kume_import kume_keeper)
target_include_directories(kume_cli SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
