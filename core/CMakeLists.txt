set(operations attention matmul softmax norm permute merge axpby) # slowest to compile first

list(TRANSFORM QUERN_SPACES PREPEND "Kokkos::" OUTPUT_VARIABLE space_types)
list(JOIN space_types ", " QUERN_SPACE_TYPES)
foreach(space IN LISTS QUERN_SPACES)
  string(TOUPPER "QUERN_WITH_${space}" flag)
  set(${flag} ON)
endforeach()
include(../cmake/QuernHopper.cmake)
configure_file(include/quern/config.hpp.in include/quern/config.hpp @ONLY)

function(quern_library_settings target)
  target_include_directories(
    ${target}
    PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/core/include>"
           "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/core/include>"
    PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_link_libraries(${target} PUBLIC Kokkos::kokkos)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  quern_warnings(${target})
endfunction()

# What is the same for every space: checks, canonical problems and the reference.
list(TRANSFORM operations REPLACE ".+" "ops/\\0/operation.cpp" OUTPUT_VARIABLE problems)
add_library(
  quern_common OBJECT
  ${problems}
  ops/attention/checks.cpp
  ops/attention/choice.cpp
  ops/attention/offsets.cpp
  ops/attention/slabs.cpp
  ops/attention/split.cpp
  ops/attention/stacks.cpp
  ops/matmul/choice.cpp
  ops/matmul/launches.cpp
  ops/matmul/pieces.cpp
  ../backends/cuda/hopper/matmul/waves.cpp
  runtime/canonical.cpp
  runtime/checks.cpp
  runtime/overlap.cpp
  runtime/rearrange.cpp
  ops/permute/repack.cpp
  runtime/schedule.cpp
  runtime/workspace.cpp
  ../backends/openmp/fork.cpp
  ../backends/serial/reference.cpp
  ../backends/serial/reference_rows.cpp)
quern_library_settings(quern_common)

add_library(quern "$<TARGET_OBJECTS:quern_common>")
add_library(quern::quern ALIAS quern)
quern_library_settings(quern)

# quern_add_kernels(<target> <prefix> [SIMD] [SETTINGS <library>])
# Compiles the kernels once for each space, as `<prefix>_<space>`, and adds them to `target`. With
# SIMD, host spaces get only what calls the SIMD kernels.
function(quern_add_kernels target prefix)
  cmake_parse_arguments(PARSE_ARGV 2 arg SIMD SETTINGS "")
  set(folder "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  get_directory_property(operations DIRECTORY "${folder}" DEFINITION operations)
  list(TRANSFORM operations REPLACE ".+" "${folder}/ops/\\0/instantiate.cpp" OUTPUT_VARIABLE kernels)
  foreach(space IN LISTS QUERN_SPACES)
    string(TOLOWER "${prefix}_${space}" objects)
    if(arg_SIMD AND QUERN_SIMD_TARGETS AND space IN_LIST QUERN_HOST_SPACES)
      add_library(${objects} OBJECT "${folder}/../backends/openmp/instantiate.cpp")
    else()
      add_library(${objects} OBJECT ${kernels})
    endif()
    quern_library_settings(${objects})
    target_compile_definitions(${objects} PRIVATE "QUERN_SPACE=Kokkos::${space}")
    target_link_libraries(${objects} PRIVATE ${arg_SETTINGS})
    target_sources(${target} PRIVATE "$<TARGET_OBJECTS:${objects}>")
  endforeach()
endfunction()

quern_add_kernels(quern quern SIMD)
foreach(simd IN LISTS QUERN_SIMD_TARGETS)
  quern_add_simd_objects(quern_${simd} ${simd} ../backends/openmp/simd/kernels.cpp)
  target_sources(quern PRIVATE "$<TARGET_OBJECTS:quern_${simd}>")
endforeach()
if(QUERN_SIMD_TARGETS)
  list(GET QUERN_SIMD_TARGETS -1 baseline)
  quern_add_simd_objects(quern_simd_targets ${baseline} ../backends/openmp/simd/targets.cpp)
  target_sources(quern PRIVATE "$<TARGET_OBJECTS:quern_simd_targets>")
endif()
if(QUERN_WITH_HOPPER)
  set(hopper attention/instantiate.cpp matmul/instantiate.cpp primitives/tensor_map.cpp)
  list(TRANSFORM hopper PREPEND ../backends/cuda/hopper/)
  add_library(quern_hopper OBJECT ${hopper})
  quern_library_settings(quern_hopper)
  quern_compile_for_hopper(quern_hopper)
  target_sources(quern PRIVATE "$<TARGET_OBJECTS:quern_hopper>")
endif()
