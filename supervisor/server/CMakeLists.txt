kume_library(server PUBLIC kume_api PRIVATE kume_deploys)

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
target_sources(kume_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page.cpp)
