# These build with Naiad, and also alone against an installed one: cmake -S examples -B build -DCMAKE_PREFIX_PATH=...
cmake_minimum_required(VERSION 3.18)
project(naiad_examples LANGUAGES C)
if(NOT TARGET naiad::naiad)
  find_package(naiad REQUIRED)
endif()
add_compile_definitions(_POSIX_C_SOURCE=200809L)
enable_testing()

add_executable(example_add add.c)
target_link_libraries(example_add naiad::naiad)
add_test(NAME example_add COMMAND example_add)

add_executable(example_matmul matmul.c)
target_link_libraries(example_matmul naiad::static m ${CMAKE_DL_LIBS})
add_test(NAME example_matmul COMMAND example_matmul ${CMAKE_CURRENT_SOURCE_DIR}/matmul.py)

set_tests_properties(example_add example_matmul PROPERTIES ENVIRONMENT NAIAD_CACHE_DIR=)

# The rest need a GPU to run.
add_executable(example_own_stream own_stream.c)
target_link_libraries(example_own_stream naiad::naiad ${CMAKE_DL_LIBS})

# Ahead of time: the program holds the kernel's code and links no Naiad.
add_custom_command(
  OUTPUT scale.c scale.h
  COMMAND naiad::tool compile ${CMAKE_CURRENT_SOURCE_DIR}/scale.py --kernel scale
          --signature "*fp32, fp32, i32, 1024" --target sm_80 --emit c -o scale
  DEPENDS scale.py naiad::tool
  VERBATIM)
add_executable(example_ahead_of_time ahead_of_time.c scale.c)
target_include_directories(example_ahead_of_time PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(example_ahead_of_time pthread ${CMAKE_DL_LIBS})
