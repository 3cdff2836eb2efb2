foreach(part config core os logs preload lending probes keeper control daemon cli)
  add_subdirectory(${part})
endforeach()
