# The runners, which opblame finds beside itself. The C one needs only libc, and is never built
# with sanitizers: they would report on the runtimes that it loads.
file(GLOB runner_sources CONFIGURE_DEPENDS *.c)
add_executable(opblame-runner ${runner_sources})
target_compile_definitions(opblame-runner PRIVATE _FILE_OFFSET_BITS=64)
target_link_libraries(opblame-runner PRIVATE ${CMAKE_DL_LIBS})

file(GLOB python_runners RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.py)
foreach(name ${python_runners})
  configure_file(${name} ${CMAKE_BINARY_DIR}/${name} COPYONLY)
endforeach()

include(cross/runners.cmake)
