kume_library(base PUBLIC kume_common)
