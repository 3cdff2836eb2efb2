find_library(HIREDIS_LIBRARY hiredis REQUIRED)
kume_library(store PUBLIC kume_base PRIVATE Poco::DataSQLite ${HIREDIS_LIBRARY})
