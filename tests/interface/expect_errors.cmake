# Builds TARGET in BUILD_DIR, and passes if the compiler gives every error that the comments in
# SOURCE announce, as often as they do. Those marked "on a GPU" count only if GPU is true.

execute_process(
  COMMAND "${CMAKE_COMMAND}" --build "${BUILD_DIR}" --target "${TARGET}" --config "${CONFIG}"
  OUTPUT_VARIABLE output
  ERROR_VARIABLE output)
string(REPLACE "\\'" "'" output "${output}")

set(marker "// error: ")
if(GPU)
  set(marker "// error( on a GPU)?: ")
endif()
file(STRINGS "${SOURCE}" announced REGEX "${marker}")
if(NOT announced)
  message(FATAL_ERROR "${SOURCE} announces no errors")
endif()
list(TRANSFORM announced REPLACE "^ *${marker}" "")

# Other lines quote the assertions' source.
string(REGEX MATCHALL "error: static.assert[^\n]*" errors "${output}")
set(missing "")
foreach(expected IN LISTS announced)
  string(FIND "${errors}" "${expected}" position)
  if(position LESS 0)
    list(APPEND missing "${expected}")
    continue()
  endif()
  string(SUBSTRING "${errors}" 0 ${position} before)
  math(EXPR position "${position} + 1")
  string(SUBSTRING "${errors}" ${position} -1 after)
  set(errors "${before}${after}")
endforeach()

if(missing)
  list(JOIN missing "\n  " missing)
  message(FATAL_ERROR "${output}\nThe compiler did not say:\n  ${missing}")
endif()
