# The runners, which opblame finds beside itself. The C one needs only libc, and is never built
# with sanitizers: they would report on the runtimes that it loads.
file(GLOB runner_sources CONFIGURE_DEPENDS *.c)
add_executable(opblame-runner ${runner_sources})
target_compile_definitions(opblame-runner PRIVATE _FILE_OFFSET_BITS=64)
target_link_libraries(opblame-runner PRIVATE ${CMAKE_DL_LIBS})

configure_file(opblame_runner.py ${CMAKE_BINARY_DIR}/opblame_runner.py COPYONLY)

include(cross/runners.cmake)
