# Debian's PocoConfig.cmake asks for find modules that the package does not ship, so the parts are
# looked up one by one.
find_path(POCO_INCLUDE_DIR Poco/Poco.h REQUIRED)
foreach(part Foundation Data DataSQLite Net NetSSL Crypto)
  find_library(POCO_${part}_LIBRARY Poco${part} REQUIRED)
  add_library(Poco::${part} SHARED IMPORTED)
  set_target_properties(Poco::${part} PROPERTIES
    IMPORTED_LOCATION ${POCO_${part}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${POCO_INCLUDE_DIR})
endforeach()
target_link_libraries(Poco::DataSQLite INTERFACE Poco::Data Poco::Foundation)
target_link_libraries(Poco::NetSSL INTERFACE Poco::Net Poco::Crypto Poco::Foundation OpenSSL::SSL)
