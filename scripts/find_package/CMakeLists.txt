# Looks for PACKAGE (of at least VERSION, if given) as a build would. Writes the folder of its
# configuration file into found.txt, which stays empty if there is none.

cmake_minimum_required(VERSION 3.25)
set(CMAKE_CXX_COMPILER_WORKS ON)
project(find_package LANGUAGES CXX)

find_package(${PACKAGE} ${VERSION} CONFIG QUIET)
set(folder "")
if(${PACKAGE}_FOUND)
  set(folder "${${PACKAGE}_DIR}")
endif()
file(WRITE "${PROJECT_BINARY_DIR}/found.txt" "${folder}")
