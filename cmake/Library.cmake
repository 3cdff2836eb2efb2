# kume_library(NAME [PUBLIC libs...] [PRIVATE libs...])
#
# Makes the static library kume_NAME from the sources in the current folder. Its headers are included
# as "NAME/file.h", and only by targets that link it, so a wrong-way include fails the build.
#
# Sources are compiled in batches, as most of the time would otherwise go to the same headers and templates. So two
# files of a library cannot give one name to different things, even in anonymous namespaces.
function(kume_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp *.h)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(kume_${name} STATIC ${sources})
  set_target_properties(kume_${name} PROPERTIES LINKER_LANGUAGE CXX UNITY_BUILD ${KUME_UNITY} UNITY_BUILD_BATCH_SIZE 16)
  set(root ${PROJECT_BINARY_DIR}/include/kume_${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${name} SYMBOLIC)
  target_include_directories(kume_${name} PUBLIC ${root})
  target_link_libraries(kume_${name} ${ARGN})
endfunction()
