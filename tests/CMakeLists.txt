find_package(Catch2 REQUIRED)
find_program(PYTEST NAMES pytest-3 pytest REQUIRED)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
set(CMAKE_CXX_FLAGS_RELEASE "-O0") # tests are compiled more often than they are run

add_subdirectory(fuzz)
add_subdirectory(unit)

# Programs that the integration tests and the benchmark run: one C file each.
file(GLOB programs CONFIGURE_DEPENDS programs/*.c)
foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_compile_definitions(${name} PRIVATE _GNU_SOURCE)
  target_link_libraries(${name} Threads::Threads)
  # They stand for users' programs, and a sanitizer's own system calls would break those that forbid some.
  target_compile_options(${name} PRIVATE -fno-sanitize=all)
  target_link_options(${name} PRIVATE -fno-sanitize=all)
endforeach()

file(GLOB suites CONFIGURE_DEPENDS integration/test_*.py)
foreach(suite ${suites})
  get_filename_component(name ${suite} NAME_WE)
  string(REPLACE test_ integration. name ${name})
  add_test(NAME ${name} COMMAND ${PYTEST} -q ${suite} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT KUME_BUILD=${PROJECT_BINARY_DIR} TIMEOUT 900)
endforeach()

# Real programs from Debian. Those of a group run side by side; `./dev compat` also runs the downloaded ones.
file(GLOB groups CONFIGURE_DEPENDS compat/programs/[a-z]*.py)
list(FILTER groups EXCLUDE REGEX "/downloaded.py$")
foreach(group ${groups})
  get_filename_component(name ${group} NAME_WE)
  add_test(NAME compat.${name} COMMAND /usr/bin/python3 -m compat ${name}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(compat.${name} PROPERTIES ENVIRONMENT KUME_BUILD=${PROJECT_BINARY_DIR} TIMEOUT 900)
endforeach()
