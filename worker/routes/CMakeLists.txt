kume_library(routes PUBLIC kume_http kume_store PRIVATE OpenSSL::Crypto Boost::json)
