# opblame-runner-PLATFORM for each platform whose compiler is here. They are part of every build,
# so that none is older than the program.
file(GLOB runner_headers CONFIGURE_DEPENDS *.h cross/*.h)
set(cross ${CMAKE_CURRENT_LIST_DIR})

function(add_cross_runner platform compiler)
  cmake_parse_arguments(PARSE_ARGV 2 extra "" "" "SOURCES;COMPILE;LINK")
  set(objects)
  foreach(source ${runner_sources} ${extra_SOURCES})
    get_filename_component(name ${source} NAME_WE)
    list(APPEND objects ${platform}-${name}.o)
    add_custom_command(
      OUTPUT ${platform}-${name}.o
      COMMAND ${CMAKE_C_COMPILER_LAUNCHER} ${compiler} -std=c11 -O1 -Wall -D_GNU_SOURCE
              ${extra_COMPILE} -c ${source} -o ${platform}-${name}.o
      DEPENDS ${source} ${runner_headers}
      VERBATIM)
  endforeach()
  set(program ${CMAKE_BINARY_DIR}/opblame-runner-${platform})
  add_custom_command(
    OUTPUT ${program}
    COMMAND ${compiler} -s ${objects} ${extra_LINK} -o ${program}
    DEPENDS ${objects}
    VERBATIM)
  add_custom_target(runner-${platform} ALL DEPENDS ${program})
endfunction()

foreach(triple aarch64-linux-gnu arm-linux-gnueabihf)
  string(REGEX MATCH "^[^-]+" architecture ${triple})
  find_program(OPBLAME_CC_${architecture} ${triple}-gcc)
  if(OPBLAME_CC_${architecture})
    # Before glibc 2.34, dlopen was in libdl, and threads worked only if the program had libpthread.
    add_cross_runner(
      ${architecture} ${OPBLAME_CC_${architecture}}
      SOURCES ${cross}/old_glibc.c
      COMPILE -D_FILE_OFFSET_BITS=64 -U_TIME_BITS -include ${cross}/old_glibc.h
      LINK -Wl,--wrap=__libc_start_main,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0)
  endif()
endforeach()

set(OPBLAME_NDK "" CACHE PATH "The Android NDK, to build the runners for Android 7 and later")
if(OPBLAME_NDK)
  foreach(triple aarch64-linux-android armv7a-linux-androideabi x86_64-linux-android)
    string(REGEX MATCH "^(aarch64|arm|x86_64)" architecture ${triple})
    file(GLOB compiler ${OPBLAME_NDK}/toolchains/llvm/prebuilt/*/bin/${triple}24-clang)
    if(NOT compiler)
      set(ndk ${OPBLAME_NDK})
      unset(OPBLAME_NDK CACHE)
      message(FATAL_ERROR "${ndk} has no ${triple}24-clang: name an NDK of r19 or later")
    endif()
    # Some phones have pages of 16 KiB.
    add_cross_runner(android-${architecture} ${compiler} LINK -ldl -Wl,-z,max-page-size=16384)
  endforeach()
endif()
