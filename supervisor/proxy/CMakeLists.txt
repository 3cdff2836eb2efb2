kume_library(proxy PUBLIC kume_config PRIVATE kume_net kume_os kume_probes kume_preloader)
