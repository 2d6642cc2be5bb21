# One executable holds every suite. CTest runs each test file as <space>.<name>, labelled <space>.
# The files that need no execution space run once, under the name none.

option(QUERN_HUGE_TESTS "Register the tests that need 20 GB of each space's memory" OFF)

set(skip_return_code 77)

find_package(Threads REQUIRED)

add_executable(
  quern_tests
  main.cpp
  harness/layout.cpp
  harness/operand.cpp
  harness/problem.cpp
  harness/samples.cpp
  harness/space.cpp
  harness/trace.cpp
  harness/trial.cpp
  harness/values.cpp)
target_include_directories(quern_tests PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_definitions(quern_tests PRIVATE QUERN_SKIP_RETURN_CODE=${skip_return_code})
target_link_libraries(quern_tests PRIVATE quern::quern GTest::gtest Threads::Threads)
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

# quern_add_tests(FILES <file>... [SPACES <space>...] [FLAGS <flag>...])
function(quern_add_tests)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "FILES;SPACES;FLAGS")
  target_sources(quern_tests PRIVATE ${arg_FILES})
  list(TRANSFORM arg_SPACES TOLOWER)
  foreach(file IN LISTS arg_FILES)
    _quern_filter_for("${file}" filter)
    string(REGEX REPLACE "^.*/(.*)_test\\.cpp$" "\\1" name "${file}")
    foreach(space IN LISTS arg_SPACES)
      add_test(NAME ${space}.${name}
               COMMAND quern_tests --space=${space} --gtest_filter=${filter} ${arg_FLAGS})
      # Spinning OpenMP threads would starve each other when CTest runs several tests at once.
      set_tests_properties(
        ${space}.${name} PROPERTIES LABELS ${space} SKIP_RETURN_CODE ${skip_return_code}
                                    ENVIRONMENT OMP_WAIT_POLICY=passive)
    endforeach()
  endforeach()
endfunction()

quern_add_tests(
  FILES contract/overlap_search_test.cpp
        harness/harness_test.cpp
        interface/float16_test.cpp
        interface/tensor_ref_test.cpp
        operations/reference_test.cpp
  SPACES none)

quern_add_tests(
  FILES contract/determinism_test.cpp
        contract/errors_test.cpp
        contract/overlap_test.cpp
        contract/page_edge_test.cpp
        contract/tools_test.cpp
        interface/user_kernel_test.cpp
        interface/views_test.cpp
        operations/attention_cases_test.cpp
        operations/attention_test.cpp
        operations/axpby_test.cpp
        operations/matmul_test.cpp
        operations/softmax_test.cpp
        operations/transpose_test.cpp
  SPACES ${QUERN_SPACES})

if("Cuda" IN_LIST QUERN_SPACES)
  quern_add_tests(FILES contract/graph_test.cpp SPACES Cuda)
endif()

if(QUERN_HUGE_TESTS)
  quern_add_tests(FILES contract/huge_test.cpp SPACES ${QUERN_SPACES} FLAGS --huge)
else()
  target_sources(quern_tests PRIVATE contract/huge_test.cpp)
endif()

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
