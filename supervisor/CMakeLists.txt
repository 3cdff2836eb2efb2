# Most of this code runs seldom, and from cold caches. Built for size it is as quick, and takes less memory.
add_compile_options($<$<CONFIG:Release>:-Os>)

foreach(part config core os logs preload preloader probes keeper net proxy api deploys server runtime import drill cli
             monitor)
  add_subdirectory(${part})
endforeach()

add_executable(supervisor main.cpp)
target_link_libraries(supervisor PRIVATE kume_cli kume_runtime)
add_dependencies(supervisor kume-monitor)
kume_reduce_start_up(supervisor)

# As in an installation: the second name, and the script that the units of `startup` run.
add_custom_command(TARGET supervisor POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E create_symlink supervisor $<TARGET_FILE_DIR:supervisor>/kume)
configure_file(../systemd/after-stop ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/after-stop COPYONLY)

# These handle every log line and every request.
foreach(part logs framing preload)
  target_compile_options(kume_${part} PRIVATE $<$<CONFIG:Release>:-O2>)
endforeach()
