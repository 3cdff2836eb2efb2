kume_library(runtime PUBLIC kume_config kume_deploys kume_os PRIVATE kume_core kume_keeper kume_logs kume_preloader kume_probes kume_proxy
             kume_server kume_import)
file(GLOB parts CONFIGURE_DEPENDS */*.cpp */*.h)
target_sources(kume_runtime PRIVATE ${parts})

# What no respawn waits for is built for size, which is memory in the supervisor and its keeper.
set_source_files_properties(announcer.cpp deploy/deploys.cpp deploy/destination.cpp deploy/entries.cpp
                            monitor_process.cpp preparer.cpp run.cpp service_setup.cpp
                            state/migration.cpp upgrade.cpp words.cpp
                            PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
