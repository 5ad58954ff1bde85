# Installs the program and the runners that lie in the build folder `built`.
if(SKBUILD)
  set(program_folder opblame/bin)
  set(runner_folder opblame/bin)
else()
  set(program_folder bin)
  set(runner_folder libexec/opblame) # as src/backend/paths.c expects it
endif()

if(TARGET opblame)
  install(TARGETS opblame DESTINATION ${program_folder})
else()
  install(PROGRAMS ${built}/opblame DESTINATION ${program_folder})
endif()

# Which cross runners there are is known only once the build is done.
install(CODE "set(built [[${built}]])
              set(destination \${CMAKE_INSTALL_PREFIX}/${runner_folder})")
install(CODE [[
  file(GLOB runners "${built}/opblame-runner*" "${built}/opblame_*.py")
  file(INSTALL ${runners} DESTINATION "${destination}" USE_SOURCE_PERMISSIONS)
]])

if(TARGET opblame AND EXISTS ${borrowed})
  install(CODE "set(borrowed [[${borrowed_libraries}]])
                set(destination \${CMAKE_INSTALL_PREFIX}/${program_folder}/../lib)")
  install(CODE [[
    cmake_policy(SET CMP0057 NEW)
    file(GLOB candidates "${borrowed}/*.so.*")
    file(GET_RUNTIME_DEPENDENCIES EXECUTABLES "${built}/opblame" DIRECTORIES "${borrowed}"
         RESOLVED_DEPENDENCIES_VAR needed CONFLICTING_DEPENDENCIES_PREFIX ignored)
    foreach(library ${needed})
      if(library IN_LIST candidates)
        get_filename_component(name "${library}" NAME)
        get_filename_component(file "${library}" REALPATH)
        file(INSTALL "${file}" DESTINATION "${destination}" RENAME "${name}" TYPE FILE)
      endif()
    endforeach()
  ]])
endif()

if(SKBUILD)
  return()
endif()

include(GNUInstallDirs)
install(FILES include/opblame_dump.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

# The program prints its own man page and completions, from its table of commands.
function(install_printed name destination)
  add_custom_command(
    TARGET opblame POST_BUILD
    COMMAND opblame ${ARGN} > ${generated}/${name}
    BYPRODUCTS ${generated}/${name}
    VERBATIM)
  install(FILES ${generated}/${name} DESTINATION ${destination})
endfunction()

if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(STATUS "Without CMAKE_CROSSCOMPILING_EMULATOR, no man page or completion is installed")
  return()
endif()
install_printed(opblame.1 ${CMAKE_INSTALL_MANDIR}/man1 help --man)
install_printed(opblame ${CMAKE_INSTALL_DATADIR}/bash-completion/completions completion bash)
install_printed(_opblame ${CMAKE_INSTALL_DATADIR}/zsh/site-functions completion zsh)
install_printed(opblame.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d completion fish)
