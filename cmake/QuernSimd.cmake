# The host spaces' SIMD kernels, which need Highway's headers and none of its libraries. This sets
# QUERN_SIMD_TARGETS to the instruction sets to compile them for, best first: none without Highway.

set(QUERN_HIGHWAY_MINIMUM 1.0.3)
set(QUERN_WITH_HIGHWAY AUTO CACHE STRING "SIMD kernels for the host: ON, OFF, or AUTO (if Highway is found)")

function(_quern_find_simd_targets result)
  set(${result} "" PARENT_SCOPE)
  set(spaces ${QUERN_SPACES})
  list(REMOVE_ITEM spaces ${QUERN_GPU_SPACES})
  if(NOT spaces)
    return()
  endif()

  set(targets "")
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
    set(targets avx512 avx2 ssse3)
  elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    set(targets neon)
  endif()
  if(QUERN_WITH_HIGHWAY AND NOT TARGET hwy::hwy)
    find_package(hwy ${QUERN_HIGHWAY_MINIMUM} CONFIG QUIET)
  endif()

  if(NOT QUERN_WITH_HIGHWAY)
    set(reason "QUERN_WITH_HIGHWAY is off")
  elseif(NOT targets OR NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang|IntelLLVM")
    set(reason "the SIMD kernels need x86-64 or AArch64, and GCC or Clang")
  elseif(NOT TARGET hwy::hwy)
    set(reason "Highway ${QUERN_HIGHWAY_MINIMUM} or newer (the package hwy) was not found")
  else()
    list(JOIN targets ", " names)
    message(STATUS "quern: SIMD kernels for ${names}")
    set(${result} ${targets} PARENT_SCOPE)
    return()
  endif()
  if(QUERN_WITH_HIGHWAY AND NOT QUERN_WITH_HIGHWAY STREQUAL "AUTO")
    message(FATAL_ERROR "quern: QUERN_WITH_HIGHWAY is on, but ${reason}.")
  endif()
  message(STATUS "quern: the host takes the portable kernels, which are several times slower: ${reason}")
endfunction()
_quern_find_simd_targets(QUERN_SIMD_TARGETS)

if(TARGET hwy::hwy)
  get_target_property(QUERN_HIGHWAY_HEADERS hwy::hwy INTERFACE_INCLUDE_DIRECTORIES)
endif()

# An object library of plain C++ for one SIMD target. It does not link Kokkos, so Kokkos' launcher
# leaves it to the host compiler; where the only compiler is a GPU's, that is told to stand back.
function(quern_add_simd_objects name target)
  set(highway_avx512 HWY_AVX3)
  set(highway_avx2 HWY_AVX2)
  set(highway_ssse3 HWY_SSSE3)
  set(highway_neon HWY_NEON)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(
    ${name} PRIVATE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/core/include")
  target_include_directories(${name} SYSTEM PRIVATE ${QUERN_HIGHWAY_HEADERS})
  target_compile_definitions(
    ${name} PRIVATE QUERN_SIMD_TARGET=${target} HWY_BASELINE_TARGETS=${highway_${target}}
                    HWY_COMPILE_ONLY_STATIC HWY_IS_DEBUG_BUILD=0 HWY_DISABLE_PCLMUL_AES
                    QUERN_WITHOUT_KOKKOS)
  target_compile_features(${name} PRIVATE cxx_std_20)
  # The kernels are vectorised and unrolled as written, so -O3 would only take longer to compile.
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O2> -fno-math-errno)
  # GCC's `flatten` stops at a lambda whose arguments this pass has split. Left apart, that reloads
  # all its captures after each store.
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-ipa-sra>)
  if(CMAKE_CXX_COMPILER MATCHES "nvcc_wrapper$")
    target_compile_options(${name} PRIVATE --host-only)
  elseif(CMAKE_CXX_COMPILER MATCHES "hipcc$")
    target_compile_options(${name} PRIVATE "SHELL:-x c++")
  endif()
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  quern_warnings(${name})
endfunction()
