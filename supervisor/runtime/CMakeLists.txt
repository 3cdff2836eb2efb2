kume_library(runtime PUBLIC kume_config kume_deploys kume_os PRIVATE kume_core kume_keeper kume_logs kume_preloader kume_probes kume_proxy
             kume_server kume_import)
file(GLOB parts CONFIGURE_DEPENDS */*.cpp */*.h)
target_sources(kume_runtime PRIVATE ${parts})
