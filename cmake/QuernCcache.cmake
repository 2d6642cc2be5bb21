# Compiles through ccache where it is installed, unless the user has named a launcher. Kokkos has a
# launcher of its own for CUDA, which cannot stand before another.

quern_describe_kokkos(kokkos)
if(NOT PROJECT_IS_TOP_LEVEL OR DEFINED CMAKE_CXX_COMPILER_LAUNCHER OR "Cuda" IN_LIST kokkos_SPACES)
  return()
endif()
find_program(QUERN_CCACHE ccache)
mark_as_advanced(QUERN_CCACHE)
if(QUERN_CCACHE)
  # So that checkouts and their build trees share objects, those with precompiled headers too.
  set(CMAKE_CXX_COMPILER_LAUNCHER env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}"
                                  CCACHE_SLOPPINESS=pch_defines,time_macros "${QUERN_CCACHE}")
endif()
