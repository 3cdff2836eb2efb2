add_subdirectory(base)
add_subdirectory(http)
add_subdirectory(store)
add_subdirectory(routes)

add_executable(worker main.cpp options.cpp loop_monitor.cpp)
target_link_libraries(worker kume_routes)
install(TARGETS worker RUNTIME DESTINATION lib/kume/bin)
