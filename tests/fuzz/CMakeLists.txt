# The same targets make the fuzzer (./dev fuzz) and, in the tests' build, a program that replays the corpus.
# Some sources are compiled again: the preload's own build has no sanitizer, and the runtime is slow to build.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(fuzz ${sources} ../../supervisor/preload/framing.cpp ../../supervisor/runtime/state/saved.cpp
               ../../supervisor/runtime/state/migration.cpp ../../supervisor/runtime/sensors/watched_paths.cpp)
target_include_directories(fuzz PRIVATE $<TARGET_PROPERTY:kume_runtime,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(fuzz PRIVATE KUME_FUZZ_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(fuzz kume_api kume_core kume_deploys kume_framing kume_http kume_import kume_keeper
                      kume_logs kume_monitor kume_preloader kume_proxy)
target_link_options(fuzz PRIVATE LINKER:--wrap=open,--wrap=access,--wrap=glob,--wrap=getaddrinfo)

if(KUME_SANITIZE MATCHES fuzzer)
  set_source_files_properties(replay.cpp PROPERTIES HEADER_FILE_ONLY ON)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
  return()
endif()

file(GLOB targets CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/corpus corpus/[a-z]*)
foreach(name ${targets})
  add_test(NAME fuzz.${name} COMMAND fuzz ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
  set_tests_properties(fuzz.${name} PROPERTIES ENVIRONMENT KUME_FUZZ_TARGET=${name} TIMEOUT 120)
endforeach()
