foreach(part config core os logs preload lending probes keeper control daemon import drill cli)
  add_subdirectory(${part})
endforeach()

add_executable(supervisor main.cpp)
target_link_libraries(supervisor PRIVATE kume_cli kume_daemon)
