kume_library(core PUBLIC kume_config)
