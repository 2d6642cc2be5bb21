# A project of its own, which takes quern from an installation, and LAMMPS' library from the system.

cmake_minimum_required(VERSION 3.25)
project(md LANGUAGES CXX)

find_package(quern 0.1 REQUIRED)
find_path(LAMMPS_HEADERS lammps/library.h REQUIRED)
find_library(LAMMPS_LIBRARY NAMES lammps liblammps.so.0 REQUIRED)

add_executable(md main.cpp)
target_include_directories(md SYSTEM PRIVATE "${LAMMPS_HEADERS}")
target_link_libraries(md PRIVATE quern::model "${LAMMPS_LIBRARY}")
