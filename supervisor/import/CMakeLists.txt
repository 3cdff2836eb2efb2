kume_library(import PUBLIC kume_common PRIVATE kume_config)
