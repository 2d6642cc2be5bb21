# One executable holds every suite. CTest runs each test file as <space>.<name>, labelled <space>.
# The files that need no execution space run once, under the name none.

option(QUERN_HUGE_TESTS "Register the tests that need 20 GB of each space's memory" OFF)
option(QUERN_EMULATED_TESTS "Also run the GPU kernels on the host, lane by lane" OFF)
option(QUERN_SANITIZED_TESTS "Also run the tests on a library under AddressSanitizer and UBSan" OFF)

set(host_spaces ${QUERN_SPACES})
list(REMOVE_ITEM host_spaces ${QUERN_GPU_SPACES})
if((QUERN_EMULATED_TESTS OR QUERN_SANITIZED_TESTS) AND NOT QUERN_SPACES STREQUAL host_spaces)
  message(FATAL_ERROR "quern: the emulated and sanitized tests need a build for host spaces alone")
endif()
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)

set(skip_return_code 77)

find_package(Threads REQUIRED)

# A GPU's compiler takes no precompiled header, and no second level of optimisation.
quern_describe_kokkos(kokkos)
if(NOT kokkos_SPACES MATCHES "Cuda|HIP|SYCL")
  set(has_plain_compiler ON)
endif()

# The library itself is left out, as an emulated GPU brings kernels of its own. Only HOT code repays
# the time that full optimisation takes.
function(quern_test_settings target)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_link_libraries(${target} PUBLIC quern_common GTest::gtest Threads::Threads)
  if(has_plain_compiler AND NOT "HOT" IN_LIST ARGN)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
  quern_warnings(${target})
endfunction()

function(quern_precompile_test_headers target)
  if(has_plain_compiler)
    target_precompile_headers(${target} ${ARGN})
  endif()
endfunction()

file(GLOB harness CONFIGURE_DEPENDS cases/*.cpp harness/*.cpp)
list(FILTER harness EXCLUDE REGEX "(_test|/schedules)\\.cpp$")
add_library(quern_harness OBJECT main.cpp ${harness})
quern_precompile_test_headers(quern_harness PRIVATE harness/case.hpp harness/solving.hpp)
target_compile_definitions(quern_harness PRIVATE QUERN_SKIP_RETURN_CODE=${skip_return_code})
target_sources(quern_harness INTERFACE harness/schedules.cpp)
target_include_directories(quern_harness INTERFACE "${PROJECT_SOURCE_DIR}")
quern_test_settings(quern_harness HOT)

# The tests of what the kernels compute and touch.
set(kernel_tests
    contract/page_edge_test.cpp
    operations/attention_backward_test.cpp
    operations/attention_carry_test.cpp
    operations/attention_cases_test.cpp
    operations/attention_options_test.cpp
    operations/attention_paged_test.cpp
    operations/attention_range_test.cpp
    operations/attention_split_test.cpp
    operations/attention_test.cpp
    operations/attention_varlen_test.cpp
    operations/axpby_test.cpp
    operations/backward_test.cpp
    operations/dropout_test.cpp
    operations/elementwise_test.cpp
    operations/float_products_test.cpp
    operations/folds_test.cpp
    operations/long_sums_test.cpp
    operations/matmul_options_test.cpp
    operations/matmul_test.cpp
    operations/merge_attention_test.cpp
    operations/norm_test.cpp
    operations/permute_test.cpp
    operations/property_test.cpp
    operations/range_test.cpp
    operations/rope_test.cpp
    operations/rows_test.cpp
    operations/segments_test.cpp
    operations/slabs_test.cpp
    operations/softmax_options_test.cpp
    operations/softmax_test.cpp
    operations/transpose_test.cpp
    patterns/patterns_test.cpp
    patterns/program_test.cpp)
add_library(quern_kernel_tests OBJECT ${kernel_tests})
quern_test_settings(quern_kernel_tests)
quern_precompile_test_headers(quern_kernel_tests PRIVATE harness/fixtures.hpp harness/samples.hpp)

add_library(quern_other_tests OBJECT contract/huge_test.cpp)
quern_test_settings(quern_other_tests)
quern_precompile_test_headers(quern_other_tests REUSE_FROM quern_kernel_tests)

# The formulas of patterns/ are compiled as the library's are, but in fewer types; and so are a
# model's programs. The further arguments are those of quern_add_kernels.
set(test_families tests/patterns/blend tests/patterns/reflect core/patterns/program)
function(quern_add_test_formulas target prefix)
  quern_add_kernels(${target} ${prefix}_blend FAMILIES tests/patterns/blend TYPES bfloat16 double ${ARGN})
  quern_add_kernels(${target} ${prefix}_reflect FAMILIES tests/patterns/reflect TYPES bfloat16 ${ARGN})
  quern_add_kernels(${target} ${prefix}_interpreter FAMILIES core/patterns/program TYPES float double ${ARGN})
endfunction()

add_executable(quern_tests)
quern_add_test_formulas(quern_tests quern SIMD)
set(test_objects quern_harness quern_kernel_tests quern_other_tests)
target_link_libraries(quern_tests PRIVATE ${test_objects} quern::quern)
quern_warnings(quern_tests)

# Sets `result` to the GoogleTest filter that selects the suites in `file`.
function(_quern_filter_for file result)
  set(test_line "^(TEST|TEST_F|TEST_P|TYPED_TEST)\\(([A-Za-z0-9]+),.*")
  file(STRINGS "${file}" patterns REGEX "${test_line}")
  list(TRANSFORM patterns REPLACE "${test_line}" "\\2.*:\\2/*")
  list(REMOVE_DUPLICATES patterns)
  list(JOIN patterns ":" filter)
  set(${result} "${filter}" PARENT_SCOPE)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
endfunction()

# quern_register_test(<label> <file> COMMAND <command>... [SKIP <tag of harness/tags.hpp>...]
#                     [ENVIRONMENT <variable=value>...])
function(quern_register_test label file)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "COMMAND;SKIP;ENVIRONMENT")
  _quern_filter_for("${file}" filter)
  list(TRANSFORM arg_SKIP PREPEND --skip=)
  string(REGEX REPLACE "^.*/(.*)_test\\.cpp$" "${label}.\\1" name "${file}")
  add_test(NAME ${name} COMMAND ${arg_COMMAND} ${arg_SKIP} --gtest_filter=${filter})
  # Spinning OpenMP threads would starve each other when CTest runs several tests at once.
  list(APPEND arg_ENVIRONMENT OMP_WAIT_POLICY=passive)
  set_tests_properties(${name} PROPERTIES LABELS ${label} SKIP_RETURN_CODE ${skip_return_code}
                                          ENVIRONMENT "${arg_ENVIRONMENT}")
endfunction()

# quern_add_tests(FILES <file>... [SPACES <space>...] [FLAGS <flag>...])
function(quern_add_tests)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "FILES;SPACES;FLAGS")
  list(TRANSFORM arg_SPACES TOLOWER)
  foreach(file IN LISTS arg_FILES)
    if(NOT file IN_LIST kernel_tests)
      target_sources(quern_other_tests PRIVATE "${file}")
    endif()
    foreach(space IN LISTS arg_SPACES)
      quern_register_test(${space} "${file}" COMMAND quern_tests --space=${space} ${arg_FLAGS})
    endforeach()
  endforeach()
endfunction()

set(spaceless_tests
    contract/finalize_test.cpp
    contract/overlap_search_test.cpp
    harness/harness_test.cpp
    interface/float16_test.cpp
    interface/tensor_ref_test.cpp
    operations/attention_tiles_test.cpp
    operations/finite_differences_test.cpp
    operations/matmul_plan_test.cpp
    operations/matmul_tail_test.cpp
    operations/philox_test.cpp
    operations/reference_test.cpp)
quern_add_tests(FILES ${spaceless_tests} SPACES none)

set(contract_tests
    contract/decode_errors_test.cpp
    contract/determinism_test.cpp
    contract/errors_test.cpp
    contract/index_errors_test.cpp
    contract/matrix_errors_test.cpp
    contract/memory_test.cpp
    contract/option_errors_test.cpp
    contract/overlap_test.cpp
    contract/tools_test.cpp
    contract/workspace_blocks_test.cpp
    contract/workspace_test.cpp
    interface/user_kernel_test.cpp
    interface/views_test.cpp)
quern_add_tests(FILES ${contract_tests} ${kernel_tests} SPACES ${QUERN_SPACES})

if(host_spaces AND CMAKE_SYSTEM_NAME STREQUAL Linux)
  quern_add_tests(FILES contract/process_test.cpp SPACES ${host_spaces})
endif()

if("Cuda" IN_LIST QUERN_SPACES)
  quern_add_tests(FILES contract/device_test.cpp contract/graph_test.cpp
                        operations/warpgroups_test.cpp SPACES Cuda)
endif()

if(QUERN_HUGE_TESTS)
  quern_add_tests(FILES contract/huge_test.cpp SPACES ${QUERN_SPACES} FLAGS --huge)
endif()

if(QUERN_BUILD_MODEL)
  add_executable(quern_model_tests model/model_test.cpp)
  quern_test_settings(quern_model_tests)
  target_include_directories(quern_model_tests SYSTEM PRIVATE "${QUERN_PROTOZERO_HEADERS}")
  target_link_libraries(quern_model_tests PRIVATE quern_harness quern::model)
  foreach(space IN LISTS QUERN_SPACES)
    string(TOLOWER ${space} space)
    quern_register_test(${space} model/model_test.cpp COMMAND quern_model_tests --space=${space})
  endforeach()

  # Only Clang links it, in `./dev check fuzz`.
  add_library(quern_model_fuzzer OBJECT model/fuzz.cpp)
  quern_test_settings(quern_model_fuzzer)
endif()

if(QUERN_SIMD_TARGETS)
  include(simd/simd.cmake)
endif()

if(QUERN_EMULATED_TESTS)
  include(emulator/emulator.cmake)
endif()

if(QUERN_SANITIZED_TESTS)
  include(sanitized.cmake)
endif()

include(docs/docs.cmake)

add_library(quern_wrong_views OBJECT EXCLUDE_FROM_ALL interface/wrong_views.cpp)
target_link_libraries(quern_wrong_views PRIVATE quern::quern)
target_compile_definitions(quern_wrong_views PRIVATE QUERN_COMPILE_WRONG_VIEWS)
target_compile_options(quern_wrong_views PRIVATE "$<$<CXX_COMPILER_ID:Clang>:-ferror-limit=0>")
set_target_properties(quern_wrong_views PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_test(
  NAME none.wrong_views
  COMMAND
    "${CMAKE_COMMAND}" "-DBUILD_DIR=${CMAKE_BINARY_DIR}" -DTARGET=quern_wrong_views
    "-DCONFIG=$<CONFIG>" "-DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/interface/wrong_views.cpp"
    "-DGPU=$<OR:$<IN_LIST:Cuda,${QUERN_SPACES}>,$<IN_LIST:HIP,${QUERN_SPACES}>>"
    -P "${CMAKE_CURRENT_SOURCE_DIR}/interface/expect_errors.cmake")
set_tests_properties(none.wrong_views PROPERTIES LABELS none)
