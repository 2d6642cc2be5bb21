# Finds Kokkos and sets QUERN_SPACES: the class names of the execution spaces to build for, best
# first, such as Cuda;OpenMP;Serial.
#
# The user asks for back ends with Kokkos_ENABLE_<BACKEND>. Kokkos' package sets ordinary variables
# of the same names for all that it has, so only the cache entries count as a request.

include("${CMAKE_CURRENT_LIST_DIR}/QuernDescribeKokkos.cmake")

set(QUERN_KOKKOS_MINIMUM 4.5)
set(QUERN_GPU_SPACES Cuda HIP SYCL)
set(QUERN_HOST_SPACES OpenMP Threads HPX Serial)

# Stops the configure. `wanted` completes the sentence "Install a Kokkos ...".
function(_quern_refuse_kokkos problem found wanted)
  message(
    FATAL_ERROR
      "quern: ${problem}\n"
      "  Found: ${found}\n"
      "Install a Kokkos ${wanted}, as the guide at https://kokkos.org/kokkos-core-wiki describes. "
      "Then configure quern in an empty build folder with -DKokkos_ROOT=<its prefix>.")
endfunction()

function(_quern_refuse_missing_kokkos)
  set(found "")
  foreach(config version IN ZIP_LISTS Kokkos_CONSIDERED_CONFIGS Kokkos_CONSIDERED_VERSIONS)
    list(APPEND found "Kokkos ${version} at ${config}")
  endforeach()
  if(NOT found)
    set(found "none, in Kokkos_ROOT, CMAKE_PREFIX_PATH or the system")
  endif()
  list(REMOVE_DUPLICATES found)
  list(JOIN found "\n  Found: " found)
  _quern_refuse_kokkos(
    "no usable Kokkos. (On Debian, `./dev exec cmake --fresh ...` provides one for the host.)"
    "${found}" "of version ${QUERN_KOKKOS_MINIMUM} or newer")
endfunction()

# Sets `enabled` and `disabled` to the spaces that the cache turns on and off.
function(_quern_read_request enabled disabled)
  set(on "")
  set(off "")
  foreach(space IN LISTS QUERN_GPU_SPACES QUERN_HOST_SPACES)
    string(TOUPPER ${space} backend)
    if("$CACHE{Kokkos_ENABLE_${backend}}")
      list(APPEND on ${space})
    elseif(DEFINED CACHE{Kokkos_ENABLE_${backend}})
      list(APPEND off ${space})
    endif()
  endforeach()
  set(${enabled} "${on}" PARENT_SCOPE)
  set(${disabled} "${off}" PARENT_SCOPE)
endfunction()

function(_quern_select_spaces result)
  quern_describe_kokkos(kokkos)
  if(kokkos_VERSION VERSION_LESS QUERN_KOKKOS_MINIMUM)
    _quern_refuse_kokkos("this Kokkos is too old." "${kokkos_SUMMARY}"
                         "of version ${QUERN_KOKKOS_MINIMUM} or newer")
  endif()

  _quern_read_request(enabled disabled)
  foreach(space IN LISTS enabled)
    if(NOT space IN_LIST kokkos_SPACES)
      string(TOUPPER ${space} backend)
      _quern_refuse_kokkos(
        "Kokkos_ENABLE_${backend} is on, but this Kokkos has no ${space} back end."
        "${kokkos_SUMMARY}" "that was configured with -DKokkos_ENABLE_${backend}=ON")
    endif()
  endforeach()

  set(spaces ${kokkos_SPACES})
  if(enabled)
    set(spaces ${enabled})
    list(GET spaces 0 best)
    if(best IN_LIST QUERN_GPU_SPACES)
      # A GPU build serves host Views too, on Kokkos' default host space.
      set(host_spaces ${kokkos_SPACES})
      list(REMOVE_ITEM host_spaces ${QUERN_GPU_SPACES})
      list(GET host_spaces 0 default_host)
      list(INSERT spaces 1 ${default_host})
      list(REMOVE_DUPLICATES spaces)
    endif()
  endif()
  list(REMOVE_ITEM spaces ${disabled})
  if(NOT spaces)
    message(FATAL_ERROR "quern: Kokkos_ENABLE_<BACKEND>=OFF leaves no back end to build for.\n"
                        "  Found: ${kokkos_SUMMARY}")
  endif()

  if("Cuda" IN_LIST spaces AND kokkos_ARCHS MATCHES "(KEPLER|MAXWELL|PASCAL|VOLTA|TURING)[0-9]+")
    _quern_refuse_kokkos(
      "the CUDA kernels need Ampere (sm_80) or newer, but this Kokkos is for ${CMAKE_MATCH_0}."
      "${kokkos_SUMMARY}" "that was configured with -DKokkos_ARCH_AMPERE80=ON or a later GPU")
  endif()

  if("HIP" IN_LIST spaces AND kokkos_ARCHS MATCHES "AMD_(GFX906|GFX908|GFX940)")
    _quern_refuse_kokkos(
      "the HIP kernels need gfx90a, gfx942, gfx950 or RDNA, but this Kokkos is for ${CMAKE_MATCH_1}."
      "${kokkos_SUMMARY}" "for one of those, or turn Kokkos_ENABLE_HIP off")
  endif()

  # Kokkos' package has found the toolkit, unless the compiler brings its own.
  if("Cuda" IN_LIST spaces AND CUDAToolkit_VERSION AND CUDAToolkit_VERSION VERSION_LESS 12.1)
    _quern_refuse_kokkos(
      "the CUDA kernels need CUDA 12.1 or newer, but this Kokkos uses ${CUDAToolkit_VERSION}."
      "${kokkos_SUMMARY}" "that was built with a newer CUDA")
  endif()

  if(kokkos_SPACES MATCHES "HIP|SYCL" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    message(WARNING "quern: GCC cannot compile against this Kokkos. Set CMAKE_CXX_COMPILER to the "
                    "compiler that built it, such as hipcc or icpx.")
  endif()

  list(JOIN spaces ", " names)
  message(STATUS "quern: using ${kokkos_SUMMARY}")
  message(STATUS "quern: building for ${names}")
  set(${result} "${spaces}" PARENT_SCOPE)
endfunction()

if(NOT TARGET Kokkos::kokkos)
  # GLOBAL, because a parent project that links quern::quern links Kokkos through it.
  find_package(Kokkos ${QUERN_KOKKOS_MINIMUM} CONFIG QUIET GLOBAL)
  if(NOT Kokkos_FOUND)
    _quern_refuse_missing_kokkos()
  endif()
endif()
_quern_select_spaces(QUERN_SPACES)
