kume_library(common PUBLIC fmt::fmt Threads::Threads)
target_compile_definitions(kume_common PUBLIC KUME_VERSION="${PROJECT_VERSION}")
