kume_library(proxy PUBLIC kume_config PRIVATE kume_os kume_probes kume_preloader)
