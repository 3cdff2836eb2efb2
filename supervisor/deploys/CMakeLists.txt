kume_library(deploys PUBLIC kume_common PRIVATE kume_api Boost::json)
