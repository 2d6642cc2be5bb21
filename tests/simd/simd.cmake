# The host spaces' tests take the best SIMD target that the machine has. These are the kernels' tests
# once more for each of the others, as <target>.<name> with the label <target>.

list(GET host_spaces 0 host)
string(TOLOWER ${host} host)

set(simd_tests simd/blocking_test.cpp simd/pairs_test.cpp simd/vector_math_test.cpp)
add_library(quern_simd_tests OBJECT ${simd_tests})
quern_test_settings(quern_simd_tests)
quern_precompile_test_headers(quern_simd_tests REUSE_FROM quern_kernel_tests)
target_compile_definitions(quern_simd_tests INTERFACE QUERN_TEST_SIMD)
target_link_libraries(quern_tests PRIVATE quern_simd_tests)
foreach(file IN LISTS simd_tests)
  quern_register_test(${host} "${file}" COMMAND quern_tests --space=${host})
endforeach()

list(GET QUERN_SIMD_TARGETS 0 best)
foreach(simd IN LISTS QUERN_SIMD_TARGETS)
  quern_add_simd_kernels(quern_${simd}_probe ${simd} ${test_families})
  target_sources(quern_${simd}_probe PRIVATE simd/probe.cpp)
  target_sources(quern_simd_tests INTERFACE "$<TARGET_OBJECTS:quern_${simd}_probe>")
  if(NOT simd STREQUAL best)
    foreach(file IN LISTS kernel_tests simd_tests)
      quern_register_test(${simd} "${file}" SKIP many_tasks repeated_sweep
                          COMMAND quern_tests --space=${host} --lesser-simd=${simd})
    endforeach()
  endif()
endforeach()
