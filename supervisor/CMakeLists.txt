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

# Code that runs once for a command is built for size, which is memory in the supervisor and its keeper.
foreach(part config import drill cli net api deploys server monitor)
  target_compile_options(kume_${part} PRIVATE $<$<CONFIG:Release>:-Os>)
endforeach()
