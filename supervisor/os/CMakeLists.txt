kume_library(os PUBLIC kume_common)
