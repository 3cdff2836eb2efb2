kume_library(lending PUBLIC kume_config PRIVATE kume_framing kume_os kume_probes)
add_dependencies(kume_lending kume_preload)
