# Writes the folder of the Kokkos package that quern's build would take into kokkos_dir.txt, or
# nothing if there is none that is new enough.

cmake_minimum_required(VERSION 3.25)
set(CMAKE_CXX_COMPILER_WORKS ON)
project(find_kokkos LANGUAGES CXX)

find_package(Kokkos 4.7.01 CONFIG QUIET)
if(NOT Kokkos_FOUND)
  set(Kokkos_DIR "")
endif()
file(WRITE "${PROJECT_BINARY_DIR}/kokkos_dir.txt" "${Kokkos_DIR}")
