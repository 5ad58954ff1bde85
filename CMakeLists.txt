cmake_minimum_required(VERSION 3.18)
project(opblame VERSION 0.1.0 LANGUAGES NONE)

set(OPBLAME_BUILT "" CACHE PATH "For a wheel: a finished build folder to pack, with no compiling")
if(SKBUILD AND OPBLAME_BUILT)
  set(built ${OPBLAME_BUILT})
  include(cmake/install.cmake)
  return()
endif()

if(SKBUILD AND NOT CMAKE_C_COMPILER)
  include(CheckLanguage)
  check_language(C)
  if(NOT CMAKE_C_COMPILER)
    unset(CMAKE_C_COMPILER CACHE)
    message(FATAL_ERROR "opblame needs a C compiler. On Debian or Ubuntu, run\n"
                        "  sudo apt-get install gcc libc6-dev\nand try again.")
  endif()
  unset(CMAKE_C_COMPILER CACHE) # the check drops the arguments in $CC
  unset(CMAKE_C_COMPILER)
endif()
enable_language(C)

option(OPBLAME_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(OPBLAME_TESTS "Build the C unit tests (needs cmocka)" OFF)
option(OPBLAME_WERROR "Make warnings errors" ${OPBLAME_TESTS})

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

add_compile_definitions(_GNU_SOURCE OB_VERSION="${PROJECT_VERSION}")
# No contraction: the oracle's results must not depend on the instruction set.
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes
                    -Wno-missing-field-initializers $<$<BOOL:${OPBLAME_WERROR}>:-Werror>
                    -ffp-contract=off -fno-math-errno -fno-trapping-math)

add_subdirectory(runner)

if(OPBLAME_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_options(${sanitizers} -fno-omit-frame-pointer -g)
  add_link_options(${sanitizers})
endif()

include(cmake/dependencies.cmake)

set(generated ${CMAKE_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/onnx.pb-c.c ${generated}/onnx.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${generated} -I${ONNX_PROTO_ROOT}/onnx onnx.proto
  DEPENDS ${ONNX_PROTO_ROOT}/onnx/onnx.proto)
add_library(onnx_proto STATIC ${generated}/onnx.pb-c.c)
target_include_directories(onnx_proto SYSTEM INTERFACE ${generated})
target_link_libraries(onnx_proto PUBLIC opblame_libraries)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER library_sources EXCLUDE REGEX "/src/cli/[^/]*$")
set_source_files_properties(src/analysis/reduce/script.c PROPERTIES
                            OBJECT_DEPENDS ${CMAKE_SOURCE_DIR}/src/analysis/reduce/repro.py)
file(GLOB page_assets CONFIGURE_DEPENDS src/report/html/*.js src/report/html/*.css)
set_source_files_properties(src/report/html/page.c PROPERTIES OBJECT_DEPENDS "${page_assets}")
add_library(opblame_core STATIC ${library_sources})
target_include_directories(opblame_core PUBLIC src runner include)
target_link_libraries(opblame_core PUBLIC opblame_libraries PRIVATE onnx_proto)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(opblame ${cli_sources})
target_link_libraries(opblame PRIVATE opblame_core)

set(built ${CMAKE_BINARY_DIR})
include(cmake/install.cmake)

if(OPBLAME_TESTS)
  enable_testing()
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
  file(GLOB unit_tests CONFIGURE_DEPENDS tests/unit/*.c)
  foreach(source ${unit_tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
    target_compile_definitions(${name} PRIVATE OB_SOURCE_DIR="${CMAKE_SOURCE_DIR}")
    target_link_libraries(${name} PRIVATE opblame_core PkgConfig::CMOCKA)
    if(name MATCHES "^test_") # the others are drivers that pytest runs
      add_test(NAME ${name} COMMAND ${name})
    endif()
  endforeach()
  include(cmake/fuzz.cmake)
elseif(EXISTS ${CMAKE_SOURCE_DIR}/tests/unit/oracle_speed_driver.c) # for `make bench`
  add_executable(oracle_speed_driver EXCLUDE_FROM_ALL tests/unit/oracle_speed_driver.c)
  set_target_properties(oracle_speed_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
  target_link_libraries(oracle_speed_driver PRIVATE opblame_core)
endif()
