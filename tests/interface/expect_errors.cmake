# Builds TARGET in BUILD_DIR, and passes if the compiler gives every error that the comments in
# SOURCE announce. Those marked "on a GPU" count only if GPU is true.

execute_process(
  COMMAND "${CMAKE_COMMAND}" --build "${BUILD_DIR}" --target "${TARGET}" --config "${CONFIG}"
  OUTPUT_VARIABLE output
  ERROR_VARIABLE output)
string(REPLACE "\\'" "'" output "${output}")

set(marker "// error: ")
if(GPU)
  set(marker "// error( on a GPU)?: ")
endif()
file(STRINGS "${SOURCE}" missing REGEX "${marker}")
if(NOT missing)
  message(FATAL_ERROR "${SOURCE} announces no errors")
endif()
list(TRANSFORM missing REPLACE "^ *${marker}" "")

foreach(expected IN LISTS missing)
  string(FIND "${output}" "${expected}" position)
  if(position GREATER_EQUAL 0)
    list(REMOVE_ITEM missing "${expected}")
  endif()
endforeach()

if(missing)
  list(JOIN missing "\n  " missing)
  message(FATAL_ERROR "${output}\nThe compiler did not say:\n  ${missing}")
endif()
