# The worker and the libraries under lib/kume install themselves, from their own folders.
if(NOT CMAKE_INSTALL_BINDIR STREQUAL bin)
  message(FATAL_ERROR "CMAKE_INSTALL_BINDIR must be bin: the programs find ../lib/kume from there")
endif()

# KUME_BIN, for the build tree.
file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/bin)
foreach(name supervisor kume worker)
  file(CREATE_LINK ../../../bin/${name} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/bin/${name} SYMBOLIC)
endforeach()

install(TARGETS supervisor)
install(PROGRAMS systemd/after-stop systemd/upgrade-units DESTINATION lib/kume)
install(FILES systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME kume.conf)
install(FILES conf/kume.schema.json DESTINATION share/kume)
install(FILES README.md CHANGELOG.md DESTINATION share/doc/kume OPTIONAL)
install(DIRECTORY docs conf/examples DESTINATION share/doc/kume)
install(FILES deploy/playbook.yml DESTINATION share/doc/kume/examples OPTIONAL)
install(FILES conf/kume.yaml conf/alerts.yaml DESTINATION share/doc/kume/examples)
install(FILES systemd/kume.yaml DESTINATION share/doc/kume/examples RENAME system.yaml)

install(CODE "
  set(source [[${PROJECT_SOURCE_DIR}]])
  set(supervisor [[$<TARGET_FILE:supervisor>]])")
install(SCRIPT cmake/InstallGenerated.cmake)
