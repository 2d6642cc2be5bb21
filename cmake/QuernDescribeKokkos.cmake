# Tells what the target Kokkos::kokkos is. Used by the build and by the installed package.
#
# The facts come from Kokkos' configuration header. Kokkos' CMake variables would not do: they are
# out of scope when a parent project builds Kokkos in its own tree, or finds it inside a function.

function(_quern_find_kokkos_header result)
  get_target_property(directories Kokkos::kokkoscore INTERFACE_INCLUDE_DIRECTORIES)
  list(TRANSFORM directories REPLACE "^\\$<BUILD_INTERFACE:(.*)>$" "\\1")
  foreach(directory IN LISTS directories)
    if(EXISTS "${directory}/KokkosCore_config.h")
      set(${result} "${directory}/KokkosCore_config.h" PARENT_SCOPE)
      return()
    endif()
  endforeach()
  message(FATAL_ERROR "quern: KokkosCore_config.h is in none of Kokkos' folders: ${directories}")
endfunction()

# Sets, in the caller's scope:
#   <prefix>_VERSION  such as 4.7.1
#   <prefix>_SPACES   the class names of its execution spaces, best first
#   <prefix>_ARCHS    its architectures, such as HOPPER;HOPPER90
#   <prefix>_SUMMARY  version, place and back ends, for messages
function(quern_describe_kokkos prefix)
  _quern_find_kokkos_header(header)
  file(STRINGS "${header}" macros REGEX "^#define KOKKOS_")
  list(TRANSFORM macros REPLACE "^#define KOKKOS_" "")

  set(version "")
  foreach(part MAJOR MINOR PATCH)
    string(REGEX MATCH "VERSION_${part} ([0-9]+)" _ "${macros}")
    list(APPEND version ${CMAKE_MATCH_1})
  endforeach()
  list(JOIN version "." version)

  set(spaces "")
  foreach(space Cuda HIP SYCL OpenMP Threads HPX Serial)
    string(TOUPPER ${space} backend)
    if("ENABLE_${backend}" IN_LIST macros)
      list(APPEND spaces ${space})
    endif()
  endforeach()

  set(archs ${macros})
  list(FILTER archs INCLUDE REGEX "^ARCH_")
  list(TRANSFORM archs REPLACE "^ARCH_" "")

  get_filename_component(place "${header}" DIRECTORY)
  list(JOIN spaces ", " backends)
  set(${prefix}_VERSION "${version}" PARENT_SCOPE)
  set(${prefix}_SPACES "${spaces}" PARENT_SCOPE)
  set(${prefix}_ARCHS "${archs}" PARENT_SCOPE)
  set(${prefix}_SUMMARY "Kokkos ${version} (${backends}) in ${place}" PARENT_SCOPE)
endfunction()
