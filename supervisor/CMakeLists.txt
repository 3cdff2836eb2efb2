foreach(part config core os logs preload preloader probes keeper net proxy api server runtime import drill cli monitor)
  add_subdirectory(${part})
endforeach()

add_executable(supervisor main.cpp)
target_link_libraries(supervisor PRIVATE kume_cli kume_runtime)
add_dependencies(supervisor kume-monitor)
kume_reduce_start_up(supervisor)

# Code that runs once for a command is built for size, which is memory in the supervisor and its keeper.
foreach(part config import drill cli net api server monitor)
  target_compile_options(kume_${part} PRIVATE $<$<CONFIG:Release>:-Os>)
endforeach()
