# Each command and each start runs the dynamic loader, and a start runs it twice, since the keeper is the same
# program. Loading libstdc++, fmt and yaml-cpp takes as many instructions as all the rest of a short command, so the
# supervisor contains them where the toolchain allows. Anything that is missing here comes from the shared library.
include(CheckCXXSourceRuns)

option(KUME_STATIC_RUNTIME "Link libstdc++, fmt and yaml-cpp into the supervisor" ON)

# Adds the link options to the target if a program that is linked with them runs here.
function(kume_link_options_if_usable target result)
  set(CMAKE_REQUIRED_LINK_OPTIONS ${ARGN})
  check_cxx_source_runs("int main() { try { throw 0; } catch (int status) { return status; } }" ${result})
  if(${result})
    target_link_options(${target} PRIVATE ${ARGN})
  endif()
endfunction()

function(kume_reduce_start_up target)
  if(KUME_SANITIZE OR CMAKE_CROSSCOMPILING OR NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    return()
  endif()
  kume_link_options_if_usable(${target} KUME_HAS_PACKED_RELOCATIONS -Wl,--fatal-warnings -Wl,-z,pack-relative-relocs
                              -Wl,--no-fatal-warnings)

  # The shared yaml-cpp would load the shared libstdc++ anyway.
  find_library(YAML_CPP_ARCHIVE libyaml-cpp.a)
  if(NOT KUME_STATIC_RUNTIME OR NOT YAML_CPP_ARCHIVE)
    return()
  endif()
  kume_link_options_if_usable(${target} KUME_HAS_STATIC_LIBSTDCXX -static-libstdc++ -static-libgcc)
  if(NOT KUME_HAS_STATIC_LIBSTDCXX)
    return()
  endif()
  # Ahead of the shared library, which --as-needed then drops.
  get_target_property(libraries kume_config INTERFACE_LINK_LIBRARIES)
  set_target_properties(kume_config PROPERTIES INTERFACE_LINK_LIBRARIES "$<LINK_ONLY:${YAML_CPP_ARCHIVE}>;${libraries}")

  # Distributions ship no archive of fmt, but its headers hold all its code. It is compiled once, here, because
  # FMT_HEADER_ONLY would compile it in every source file.
  set(source ${CMAKE_CURRENT_BINARY_DIR}/fmt.cpp)
  file(CONFIGURE OUTPUT ${source} CONTENT "#define FMT_HEADER_ONLY\n#include <fmt/format.h>\n")
  set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "-fkeep-inline-functions;-fdata-sections;-w")
  target_sources(${target} PRIVATE ${source})
endfunction()
