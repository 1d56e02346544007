find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB native_sources CONFIGURE_DEPENDS native/*.c)
Python_add_library(naiad_python MODULE WITH_SOABI ${native_sources})
set_target_properties(naiad_python PROPERTIES OUTPUT_NAME _native)
target_link_libraries(naiad_python PRIVATE naiad_core)
# Keep the module bound to its own copy of the library, whatever else the process has loaded.
target_link_options(naiad_python PRIVATE LINKER:--exclude-libs,ALL)
# Python.h chooses its own feature macros.
target_compile_options(naiad_python PRIVATE -U_POSIX_C_SOURCE)
# A launch makes some fifty calls into Python.
target_compile_options(naiad_python PRIVATE -fno-plt)
# One build then serves Python 3.11 and later. Free-threaded Pythons have no stable ABI.
if(Python_VERSION VERSION_GREATER_EQUAL 3.11 AND NOT Python_SOABI MATCHES "^cpython-[0-9]+t")
  target_compile_definitions(naiad_python PRIVATE Py_LIMITED_API=0x030B0000)
endif()
if(SKBUILD_SABI_COMPONENT)
  set_target_properties(naiad_python PROPERTIES SUFFIX .abi3.so)
endif()

if(SKBUILD)
  install(TARGETS naiad_python LIBRARY DESTINATION naiad COMPONENT python)
  install(FILES _naiad_switch.py DESTINATION . COMPONENT python)
  install(FILES naiad.pth.in DESTINATION . RENAME naiad.pth COMPONENT python)
  install(TARGETS naiad RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
else()
  # Beside the package's source, so that PYTHONPATH=python needs no installation.
  set_target_properties(naiad_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/naiad)
endif()
