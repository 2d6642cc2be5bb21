# Programs in C and Fortran, built outside the checkout against an installation.

cmake_minimum_required(VERSION 3.25)
project(simulations LANGUAGES C Fortran CXX)

find_package(quern 0.1 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS Fortran)

add_executable(from_c from_c.c)
set_target_properties(from_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(from_c PRIVATE -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(from_c PRIVATE quern::c)

add_executable(from_fortran from_fortran.f90)
target_link_libraries(from_fortran PRIVATE quern::fortran OpenMP::OpenMP_Fortran)

add_executable(beside_kokkos beside_kokkos.cpp)
target_link_libraries(beside_kokkos PRIVATE quern::c Kokkos::kokkos)
