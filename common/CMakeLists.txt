kume_library(common PUBLIC fmt::fmt Threads::Threads)
target_compile_definitions(kume_common PUBLIC KUME_VERSION="${PROJECT_VERSION}")
# spdlog's headers hold all its code, which spares each start a shared library.
target_include_directories(kume_common SYSTEM PRIVATE $<TARGET_PROPERTY:spdlog::spdlog,INTERFACE_INCLUDE_DIRECTORIES>)
set_source_files_properties(log.cpp PROPERTIES COMPILE_DEFINITIONS SPDLOG_FMT_EXTERNAL COMPILE_OPTIONS -Os)
