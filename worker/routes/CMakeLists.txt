kume_library(routes PUBLIC kume_http PRIVATE OpenSSL::Crypto)
