# Tests of the GPU path that need no GPU. Linking the mock makes it the libcuda.so.1 that dlopen then finds.
find_path(CUDA_HEADERS cuda.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES include)
if(NOT CUDA_HEADERS)
  message(STATUS "No cuda.h (set CUDA_HOME): the tests against the mock driver are left out")
  return()
endif()

add_library(mock_cuda SHARED cuda.c)
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                           LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mock)
target_include_directories(mock_cuda SYSTEM PUBLIC ${CUDA_HEADERS})
target_link_libraries(mock_cuda PRIVATE naiad_core)
target_link_options(mock_cuda PRIVATE LINKER:--exclude-libs,ALL)
# Tests find it through DT_RPATH, which comes before any real driver on LD_LIBRARY_PATH.
target_link_options(mock_cuda INTERFACE LINKER:--disable-new-dtags,--no-as-needed)

foreach(example example_ahead_of_time example_own_stream)
  add_test(NAME ${example} COMMAND ${example})
  set_tests_properties(${example} PROPERTIES ENVIRONMENT "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/mock;NAIAD_CACHE_DIR=")
endforeach()

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source ${tests})
  add_c_test(${source} mock_cuda)
endforeach()
add_dependencies(test_threads test_threads_on_card) # `make sanitize` asks for the one, and runs both
