# Each folder here becomes one program, unit_NAME, that tests the library kume_NAME.
if(Catch2_VERSION VERSION_LESS 3)
  add_library(catch_main STATIC main.cpp)
  target_link_libraries(catch_main PUBLIC Catch2::Catch2)
else()
  add_library(catch_main ALIAS Catch2::Catch2WithMain)
endif()

file(GLOB folders CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(FILTER folders EXCLUDE REGEX "\\.")
foreach(name ${folders})
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(unit_${name} ${sources})
  target_include_directories(unit_${name} PRIVATE .)
  target_compile_definitions(unit_${name} PRIVATE KUME_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(unit_${name} catch_main kume_${name})
  add_test(NAME unit.${name} COMMAND unit_${name})
endforeach()

# The lifecycle's tests also pass its state through the saved format.
target_include_directories(unit_core PRIVATE $<TARGET_PROPERTY:kume_runtime,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(unit_core kume_keeper)
