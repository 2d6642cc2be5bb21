# The operations' tests once more for each emulated GPU, as <gpu>.<name> with the label <gpu>. Their
# executables have the library's checks and schedules, and the kernels on that GPU's primitives. The
# kernels run under the sanitizers; the tests around them would only be slower for it.

# These checks double the time. AddressSanitizer finds a null pointer too, and UBSan an index beyond
# a thread's own arrays. They also make GCC warn of values that are set.
set(for_gcc --param=asan-stack=0 -Wno-maybe-uninitialized)
set(lighter -fno-sanitize=null,vptr,object-size
            "$<IF:$<CXX_COMPILER_ID:GNU>,${for_gcc},SHELL:-mllvm -asan-stack=0>")

add_library(quern_emulator OBJECT emulator/fiber.cpp emulator/instructions.cpp emulator/team.cpp)
quern_test_settings(quern_emulator HOT)

target_sources(quern_tests PRIVATE emulator/team_test.cpp)
target_link_libraries(quern_tests PRIVATE quern_emulator)
quern_register_test(none emulator/team_test.cpp COMMAND quern_tests --space=none)

foreach(gpu IN ITEMS Ampere Cdna Rdna)
  string(TOLOWER "${gpu}" label)
  set(tests quern_${label}_tests)
  add_executable(${tests})
  target_link_options(${tests} PRIVATE ${sanitizers})
  target_compile_definitions(${tests} PRIVATE QUERN_TEST_GPU="${label}")
  target_link_libraries(${tests} PRIVATE quern_harness quern_kernel_tests quern_emulator quern_common)

  add_library(quern_${label}_backend INTERFACE)
  target_compile_definitions(
    quern_${label}_backend INTERFACE QUERN_SELECT_BACKEND="tests/emulator/gpus.hpp"
                                     QUERN_EMULATED_GPU=${gpu})
  target_compile_options(quern_${label}_backend INTERFACE -O1 ${sanitizers} ${lighter})
  if(NOT gpu STREQUAL Ampere) # UBSan has seen the same source there
    target_compile_options(quern_${label}_backend INTERFACE -fno-sanitize=undefined)
  endif()
  quern_add_kernels(${tests} quern_${label} FAMILIES ${QUERN_FAMILIES} SETTINGS quern_${label}_backend)
  quern_add_test_formulas(${tests} quern_${label} SETTINGS quern_${label}_backend)

  foreach(file IN LISTS kernel_tests)
    quern_register_test(${label} "${file}" COMMAND ${tests} SKIP many_tasks many_steps repeated_sweep)
  endforeach()
endforeach()
