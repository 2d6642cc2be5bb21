# The tests once more on the host's library under AddressSanitizer and UBSan: as sanitized.<name> on
# its SIMD kernels, if it has them, and as portable.<name> on the portable ones. The tests' own code
# is not compiled again.

add_library(quern_sanitizers INTERFACE)
target_compile_options(quern_sanitizers INTERFACE -O1 -g1 ${sanitizers})
target_link_options(quern_sanitizers INTERFACE ${sanitizers})

get_target_property(common_sources quern_common SOURCES)
foreach(part IN ITEMS common reference)
  add_library(quern_sanitized_${part} OBJECT)
  quern_library_settings(quern_sanitized_${part})
  target_link_libraries(quern_sanitized_${part} PRIVATE quern_sanitizers)
endforeach()
foreach(source IN LISTS common_sources)
  if(source MATCHES /backends/serial/)
    target_sources(quern_sanitized_reference PRIVATE "${source}")
  else()
    target_sources(quern_sanitized_common PRIVATE "${source}")
  endif()
endforeach()

# _quern_add_sanitized_tests(<label> FILES <file>... [SKIP <tag>...] [ENVIRONMENT <variable=value>...])
function(_quern_add_sanitized_tests label)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FILES;SKIP;ENVIRONMENT")
  set(tests quern_${label}_tests)
  add_executable(${tests})
  target_link_libraries(${tests} PRIVATE ${test_objects} quern_sanitized_common quern_sanitizers)
  foreach(file IN LISTS arg_FILES)
    set(command ${tests})
    if(file IN_LIST spaceless_tests)
      list(APPEND command --space=none)
    endif()
    quern_register_test(${label} "${file}" COMMAND ${command} SKIP many_tasks repeated_sweep ${arg_SKIP}
                        ENVIRONMENT ${arg_ENVIRONMENT})
  endforeach()
endfunction()

# The emulator has the long sweeps of these kernels.
_quern_add_sanitized_tests(portable FILES ${spaceless_tests} ${contract_tests} ${kernel_tests}
                           SKIP sweep)
target_link_libraries(quern_portable_tests PRIVATE quern_sanitized_reference)
quern_add_kernels(quern_portable_tests quern_portable QUEUES FAMILIES ${QUERN_FAMILIES}
                  SETTINGS quern_sanitizers)
quern_add_test_formulas(quern_portable_tests quern_portable SETTINGS quern_sanitizers)

add_custom_target(quern_all_sanitized DEPENDS quern_portable_tests)

if(QUERN_SIMD_TARGETS)
  # One target is enough, as all have one source: avx2, which most machines can run, or neon.
  list(LENGTH QUERN_SIMD_TARGETS count)
  math(EXPR middle "${count} / 2")
  list(GET QUERN_SIMD_TARGETS ${middle} simd)
  quern_add_simd_kernels(quern_sanitized_${simd} ${simd} ${QUERN_FAMILIES})
  # UBSan's checks of every pointer double the time to compile. The `sanitize` preset has them.
  target_compile_options(quern_sanitized_${simd} PRIVATE -O1 -g1 ${sanitizers}
                         -fno-sanitize=null,alignment,pointer-overflow,object-size,vptr)
  set(objects ${QUERN_SIMD_TARGETS} simd_targets)
  list(TRANSFORM objects REPLACE "^${simd}$" "sanitized_${simd}")
  list(TRANSFORM objects REPLACE ".+" "$<TARGET_OBJECTS:quern_\\0>")

  _quern_add_sanitized_tests(sanitized FILES ${contract_tests} ${kernel_tests} ${simd_tests}
                             SKIP many_steps ENVIRONMENT QUERN_SIMD=${simd})
  quern_add_kernels(quern_sanitized_tests quern_sanitized SIMD QUEUES FAMILIES ${QUERN_FAMILIES}
                    SETTINGS quern_sanitizers)
  quern_add_test_formulas(quern_sanitized_tests quern_sanitized SIMD SETTINGS quern_sanitizers)
  # The reference is sanitized beside the portable kernels. Here it would only slow the tests.
  target_sources(quern_sanitized_tests
                 PRIVATE ${objects} "$<FILTER:$<TARGET_OBJECTS:quern_common>,INCLUDE,/backends/serial/>")
  target_link_libraries(quern_sanitized_tests PRIVATE quern_simd_tests)
  add_dependencies(quern_all_sanitized quern_sanitized_tests)
endif()
