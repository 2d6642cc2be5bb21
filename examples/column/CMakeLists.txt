# A project of its own, which takes quern from an installation.

cmake_minimum_required(VERSION 3.25)
project(column LANGUAGES Fortran CXX) # CXX links quern and Kokkos

find_package(quern 0.1 REQUIRED)

add_executable(column column.f90)
target_link_libraries(column PRIVATE quern::fortran)
