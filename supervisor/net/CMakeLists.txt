kume_library(net PUBLIC kume_logs PRIVATE kume_os Boost::headers ${CMAKE_DL_LIBS})

add_library(kume_tls MODULE tls/module.cpp)
target_include_directories(kume_tls PRIVATE $<TARGET_PROPERTY:kume_net,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(kume_tls PRIVATE fmt::fmt OpenSSL::SSL)
add_dependencies(kume_net kume_tls)
install(TARGETS kume_tls LIBRARY DESTINATION lib/kume)
