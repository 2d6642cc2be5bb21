# The operations' tests once more for each emulated GPU, as <gpu>.<name> with the label <gpu>. Their
# executables have the library's checks and schedules, and the kernels on that GPU's primitives. The
# kernels run under the sanitizers; the tests around them would only be slower for it.

# UBSan finds an index beyond a thread's own arrays, for much less than AddressSanitizer would take.
# Its other checks double the time to compile, and tests/sanitized.cmake has them. GCC then warns of
# values that are set.
set(for_gcc --param=asan-stack=0 -Wno-maybe-uninitialized)
set(lighter_sanitizers -fsanitize=address,bounds -fno-sanitize-recover=all
                       "$<IF:$<CXX_COMPILER_ID:GNU>,${for_gcc},SHELL:-mllvm -asan-stack=0>")

add_library(quern_emulator OBJECT emulator/fiber.cpp emulator/instructions.cpp emulator/team.cpp)
quern_test_settings(quern_emulator HOT)

target_sources(quern_tests PRIVATE emulator/team_test.cpp)
target_link_libraries(quern_tests PRIVATE quern_emulator)
quern_register_test(none emulator/team_test.cpp COMMAND quern_tests --space=none)

# _quern_add_emulated_tests(<label> <file>...): the executable, still without kernels, and its tests.
function(_quern_add_emulated_tests label)
  set(tests quern_${label}_tests)
  add_executable(${tests})
  target_link_options(${tests} PRIVATE ${sanitizers})
  target_compile_definitions(${tests} PRIVATE QUERN_TEST_GPU="${label}")
  target_link_libraries(${tests} PRIVATE quern_harness quern_kernel_tests quern_emulator quern_common)
  foreach(file IN LISTS ARGN)
    quern_register_test(${label} "${file}" COMMAND ${tests} SKIP many_tasks many_steps repeated_sweep)
  endforeach()
endfunction()

# The families that use the matrix units, and the others.
set(products core/ops/attention core/ops/attention/backward core/ops/matmul)
set(others ${QUERN_FAMILIES})
list(REMOVE_ITEM others ${products})

foreach(gpu IN ITEMS Ampere Cdna Rdna)
  string(TOLOWER "${gpu}" label)
  set(backend quern_${label}_backend)
  add_library(${backend} INTERFACE)
  target_compile_definitions(${backend} INTERFACE QUERN_SELECT_BACKEND="tests/emulator/gpus.hpp"
                                                  QUERN_EMULATED_GPU=${gpu})
  target_compile_options(${backend} INTERFACE -O1 ${lighter_sanitizers})

  _quern_add_emulated_tests(${label} ${kernel_tests})
  quern_add_kernels(quern_${label}_tests quern_${label}_products FAMILIES ${products} SETTINGS ${backend})
  quern_add_kernels(quern_${label}_tests quern_${label}_others QUEUES FAMILIES ${others} SETTINGS ${backend})
  quern_add_test_formulas(quern_${label}_tests quern_${label} SETTINGS ${backend})
endforeach()

# The label `quick` takes cdna, and `mixed`, which has ampere's products in place of cdna's. Each of
# the longest sweeps runs on only one of the two.
set(mixed_tests ${kernel_tests})
list(FILTER mixed_tests INCLUDE REGEX "/(attention|float_products|matmul_options|page_edge|slabs)")
_quern_add_emulated_tests(mixed ${mixed_tests})
get_target_property(objects quern_cdna_tests SOURCES)
list(TRANSFORM objects REPLACE cdna_products ampere_products)
target_sources(quern_mixed_tests PRIVATE ${objects})
add_custom_target(quern_quick_tests DEPENDS quern_cdna_tests quern_mixed_tests)

get_property(quick DIRECTORY PROPERTY TESTS)
list(FILTER quick INCLUDE REGEX "^(cdna|mixed)\\.")
list(REMOVE_ITEM quick cdna.attention cdna.attention_options cdna.page_edge)
set_property(TEST ${quick} APPEND PROPERTY LABELS quick)
