cmake_minimum_required(VERSION 3.18)

file(STRINGS include/naiad.h version REGEX "^#define NAIAD_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(naiad VERSION ${version} LANGUAGES C)

set(standalone ON)
if(SKBUILD OR NOT CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(standalone OFF)
endif()
option(NAIAD_BUILD_TESTS "Build the C tests and the examples" ${standalone})
option(NAIAD_BUILD_PYTHON "Build the Python extension module" OFF)
set(NAIAD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -ffp-contract=off)
add_compile_definitions(_POSIX_C_SOURCE=200809L)
if(NAIAD_SANITIZE)
  list(TRANSFORM NAIAD_SANITIZE PREPEND -fsanitize= OUTPUT_VARIABLE sanitizers)
  add_compile_options(${sanitizers} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(${sanitizers})
  if("address" IN_LIST NAIAD_SANITIZE AND CMAKE_C_COMPILER_ID STREQUAL Clang)
    add_compile_definitions(__SANITIZE_ADDRESS__) # as gcc does; the arena looks for it
  endif()
endif()
set(system_libraries m pthread ${CMAKE_DL_LIBS})

file(GLOB prelude CONFIGURE_DEPENDS prelude/*.py)
add_custom_command(
  OUTPUT prelude_files.c
  COMMAND ${CMAKE_COMMAND} -DDIRECTORY=${PROJECT_SOURCE_DIR}/prelude -DOUTPUT=prelude_files.c
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_prelude.cmake
  DEPENDS ${prelude} cmake/embed_prelude.cmake
  VERBATIM)
file(GLOB embedded_sources CONFIGURE_DEPENDS src/cpu/* src/support/* src/recipe/* src/runtime/*.inc)
add_custom_command(
  OUTPUT embedded_texts.c
  COMMAND ${CMAKE_COMMAND} -DDIRECTORY=${PROJECT_SOURCE_DIR}/src -DOUTPUT=embedded_texts.c
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_texts.cmake
  DEPENDS ${embedded_sources} cmake/embed_texts.cmake
  VERBATIM)

# Everything, with its internal names and headers: for the tests and the Python module.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER core_sources EXCLUDE REGEX "/src/cli/[^/]*$")
file(GLOB_RECURSE core_headers CONFIGURE_DEPENDS src/*.h)
add_custom_command(
  OUTPUT build_identity.c
  COMMAND ${CMAKE_COMMAND} -DDIRECTORY=${PROJECT_SOURCE_DIR}/src -DOUTPUT=build_identity.c
          -P ${PROJECT_SOURCE_DIR}/cmake/identify_build.cmake
  DEPENDS ${core_sources} ${core_headers} cmake/identify_build.cmake
  VERBATIM)
add_library(naiad_objects OBJECT ${core_sources} prelude_files.c embedded_texts.c build_identity.c)
target_include_directories(naiad_objects PRIVATE include src)
# Kernels spend their time in these, so they are optimised alike in every kind of build.
file(GLOB cpu_routines src/cpu/routines*.c)
set_source_files_properties(${cpu_routines} PROPERTIES COMPILE_OPTIONS -O2)
if("fuzzer-no-link" IN_LIST NAIAD_SANITIZE) # no fuzzer reaches them, and clang takes minutes to instrument them
  set_property(SOURCE ${cpu_routines} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=all)
endif()
add_library(naiad_core STATIC $<TARGET_OBJECTS:naiad_objects>)
target_include_directories(naiad_core INTERFACE include src)
target_link_libraries(naiad_core INTERFACE ${system_libraries})

add_library(naiad_shared SHARED $<TARGET_OBJECTS:naiad_objects>)
set_target_properties(naiad_shared PROPERTIES EXPORT_NAME naiad VERSION ${PROJECT_VERSION}
                                              SOVERSION ${PROJECT_VERSION_MAJOR})

# An archive would show every internal name to its user's linker, so link the objects into one and make those local.
add_custom_command(
  OUTPUT naiad.o
  COMMAND ${CMAKE_LINKER} -r -o naiad.o $<TARGET_OBJECTS:naiad_objects>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden naiad.o
  DEPENDS naiad_objects $<TARGET_OBJECTS:naiad_objects>
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(naiad_static STATIC naiad.o)
set_target_properties(naiad_static PROPERTIES EXPORT_NAME static LINKER_LANGUAGE C)

foreach(library naiad_shared naiad_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME naiad)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE ${system_libraries})
endforeach()
add_library(naiad::naiad ALIAS naiad_shared)
add_library(naiad::static ALIAS naiad_static)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(naiad ${cli_sources})
target_link_libraries(naiad PRIVATE naiad_static)
set_target_properties(naiad PROPERTIES EXPORT_NAME tool)
add_executable(naiad::tool ALIAS naiad)

if(NAIAD_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()

if(NAIAD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests/c)
  add_subdirectory(tests/corpus)
  add_subdirectory(tests/fuzz)
  add_subdirectory(tests/syntax)
endif()
