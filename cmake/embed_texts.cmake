# Run with `cmake -DDIRECTORY=src -DOUTPUT=file.c -P`: writes the sources that emitted C contains, as strings.

# The text of a file, with the project's own includes replaced by their texts.
function(read_flat path result)
  file(READ ${DIRECTORY}/${path} text)
  string(REGEX MATCHALL "#include \"[^\"]+\"" includes "${text}")
  foreach(include ${includes})
    string(REGEX REPLACE "#include \"(.+)\"" "\\1" included "${include}")
    read_flat(${included} contents)
    string(REPLACE "${include}" "${contents}" text "${text}")
  endforeach()
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

function(embed name)
  set(whole "")
  foreach(path ${ARGN})
    read_flat(${path} text)
    string(APPEND whole "${text}\n")
  endforeach()
  string(HEX "${whole}" bytes)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(REPLACE "0x0a," "0x0a,\n" bytes "${bytes}")
  file(APPEND ${OUTPUT} "const char ${name}[] = {\n${bytes}0};\n")
endfunction()

file(WRITE ${OUTPUT} "/* Generated from the sources of the CPU back end. */\n")
embed(cpu_preamble cpu/abi.h cpu/intrinsics.h)
embed(cpu_standalone_support cpu/standalone.inc)
