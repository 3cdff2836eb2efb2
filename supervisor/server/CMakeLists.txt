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
dashboard_part(script helpers.js supervisor.js view.js pointer.js colours.js problems.js history_chart.js history.js
               commands.js releases.js workers.js services.js events.js log.js main.js)

find_file(KUME_CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js DOC "Chart.js 3, as in libjs-chart.js" REQUIRED)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${KUME_CHART_JS})
file(READ ${KUME_CHART_JS} chart_library)

configure_file(dashboard/page.cpp.in page.cpp @ONLY)
target_sources(kume_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page.cpp)
