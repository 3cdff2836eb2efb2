kume_library(monitor PUBLIC kume_server PRIVATE Boost::json Poco::NetSSL Poco::DataSQLite SQLite::SQLite3)

add_executable(kume-monitor main.cpp)
target_link_libraries(kume-monitor PRIVATE kume_monitor)
set_target_properties(kume-monitor PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
install(TARGETS kume-monitor RUNTIME DESTINATION lib/kume)
