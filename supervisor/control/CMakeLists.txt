kume_library(control PUBLIC kume_config kume_logs kume_os PRIVATE Boost::json ${CMAKE_DL_LIBS})

# Joins files of dashboard/ into one of the page's parts.
function(dashboard_part part)
  foreach(file ${ARGN})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS dashboard/${file})
    file(READ dashboard/${file} content)
    string(APPEND joined "${content}")
  endforeach()
  set(${part} "${joined}" PARENT_SCOPE)
endfunction()

dashboard_part(head head.html)
dashboard_part(style style.css)
dashboard_part(body body.html)
dashboard_part(script helpers.js supervisor.js charts.js services.js activity.js main.js)
configure_file(dashboard/page.cpp.in page.cpp @ONLY)
target_sources(kume_control PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page.cpp)

add_library(kume_tls MODULE tls/module.cpp)
target_include_directories(kume_tls PRIVATE $<TARGET_PROPERTY:kume_control,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(kume_tls PRIVATE fmt::fmt OpenSSL::SSL)
add_dependencies(kume_control kume_tls)
install(TARGETS kume_tls LIBRARY DESTINATION lib/kume)
