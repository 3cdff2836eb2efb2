kume_library(daemon PUBLIC kume_config kume_os PRIVATE kume_core kume_keeper kume_logs kume_preloader
                 kume_probes kume_server)
