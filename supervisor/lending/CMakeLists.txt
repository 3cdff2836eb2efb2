kume_library(lending PUBLIC kume_config PRIVATE kume_os)
