# The host spaces' tests take the best SIMD target that the machine has. These are the kernels' tests
# once more for each of the others, as <target>.<name> with the label <target>.

set(host_spaces ${QUERN_SPACES})
list(REMOVE_ITEM host_spaces ${QUERN_GPU_SPACES})
list(GET host_spaces 0 host)
string(TOLOWER ${host} host)

set(simd_tests simd/blocking_test.cpp simd/vector_math_test.cpp)
quern_add_tests(FILES ${simd_tests} SPACES ${host})
target_compile_definitions(quern_tests PRIVATE QUERN_TEST_SIMD)

# Slow cases that try the sharing of tasks, which is the same for every target.
set(many_tasks "*ThanAGridDimensionHolds*:*OfMany*:TransposeOfThinMatrices.*")

list(GET QUERN_SIMD_TARGETS 0 best)
foreach(simd IN LISTS QUERN_SIMD_TARGETS)
  quern_add_simd_objects(quern_${simd}_probe ${simd} simd/probe.cpp)
  target_sources(quern_tests PRIVATE "$<TARGET_OBJECTS:quern_${simd}_probe>")
  if(NOT simd STREQUAL best)
    foreach(file IN LISTS kernel_tests simd_tests)
      quern_register_test(${simd} "${file}" EXCEPT "${many_tasks}"
                          COMMAND quern_tests --space=${host} --lesser-simd=${simd})
    endforeach()
  endif()
endforeach()
