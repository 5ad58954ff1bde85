# The fuzz targets, as fuzz/fuzz_NAME in a build with sanitizers. They take libFuzzer from clang's
# runtime, so any compiler will do; only `make fuzz` also has clang guide it by coverage.
file(GLOB libfuzzer /usr/lib/llvm-*/lib/clang/*/lib/linux/libclang_rt.fuzzer-${CMAKE_SYSTEM_PROCESSOR}.a)
if(NOT OPBLAME_SANITIZE OR NOT libfuzzer)
  return()
endif()
list(GET libfuzzer 0 libfuzzer)

# clang 14 also takes NULL + 0 for an overflow, so harness.c decides which ones stop the program.
if(CMAKE_C_COMPILER_ID STREQUAL Clang)
  target_compile_options(opblame_core PUBLIC -fsanitize-recover=pointer-overflow -gline-tables-only)
endif()

file(GLOB fuzz_targets CONFIGURE_DEPENDS tests/fuzz/fuzz_*.c)
file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/fuzz/*.c)
list(REMOVE_ITEM fuzz_sources ${fuzz_targets})
add_library(fuzz_support OBJECT ${fuzz_sources})
target_link_libraries(fuzz_support PUBLIC opblame_core onnx_proto ${libfuzzer} stdc++)
target_link_options(fuzz_support PUBLIC
                    LINKER:--wrap=ob_shape_check,--wrap=ob_limit_work
                    LINKER:--wrap=ob_machine_count_trip,--wrap=posix_spawnp
                    LINKER:--wrap=__ubsan_handle_pointer_overflow)

add_custom_target(fuzzers)
foreach(source ${fuzz_targets})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/fuzz)
  target_link_libraries(${name} PRIVATE fuzz_support)
  add_dependencies(fuzzers ${name})
endforeach()
