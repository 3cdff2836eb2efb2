# This library is loaded into every descendant of a worker, so it needs libc alone, and only symbols that
# musl has too. The C++ is free of exceptions, allocation and the standard library's compiled parts.
set(freestanding -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-plt -fno-sanitize=all
                 -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS -U_FILE_OFFSET_BITS -U_TIME_BITS)

# What the supervisor and the tests share with it: the layout of the shared memory, and HTTP framing.
set(root ${PROJECT_BINARY_DIR}/include/kume_framing)
file(MAKE_DIRECTORY ${root})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/preload SYMBOLIC)
add_library(kume_framing STATIC framing.cpp)
# Of common/ they use only layouts, which are headers alone.
target_include_directories(kume_framing PUBLIC ${root} ${PROJECT_BINARY_DIR}/include/kume_common)
target_compile_options(kume_framing PRIVATE ${freestanding})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/framing\\.cpp$")
add_library(kume_preload MODULE ${sources})
set_target_properties(kume_preload PROPERTIES LINKER_LANGUAGE C VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(kume_preload PRIVATE ${freestanding})
# The vfork hook must end in a jump, whatever the build type.
set_source_files_properties(hook_processes.cpp PROPERTIES COMPILE_OPTIONS "-O2;-foptimize-sibling-calls;-fno-stack-protector")
target_link_options(kume_preload PRIVATE -fno-sanitize=all -Wl,-z,defs -Wl,-z,now)
target_link_libraries(kume_preload PRIVATE kume_framing ${CMAKE_DL_LIBS})
install(TARGETS kume_preload LIBRARY DESTINATION lib/kume)
