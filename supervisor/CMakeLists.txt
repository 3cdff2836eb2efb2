foreach(part config core os logs preload lending probes keeper control daemon import drill cli)
  add_subdirectory(${part})
endforeach()
