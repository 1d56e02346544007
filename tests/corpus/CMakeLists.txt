add_executable(replay replay.c)
target_link_libraries(replay naiad_core)
set_target_properties(replay PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
