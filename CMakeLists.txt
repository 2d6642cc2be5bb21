cmake_minimum_required(VERSION 3.25)
project(
  quern
  VERSION 0.1.0
  DESCRIPTION "Transformer kernels for Kokkos Views"
  LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug, Release, RelWithDebInfo or MinSizeRel" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

include(GNUInstallDirs)
include(cmake/QuernOptions.cmake)
include(cmake/QuernSpaces.cmake)
include(cmake/QuernWarnings.cmake)
include(cmake/QuernSimd.cmake)
include(cmake/QuernKernels.cmake)
include(cmake/QuernCcache.cmake)

# The folders that describe operations, and those among them that have kernels.
quern_folders_with(QUERN_OPERATIONS operation.cpp)
quern_folders_with(QUERN_FAMILIES formula.hpp schedules.hpp)

add_subdirectory(core)
if(QUERN_BUILD_MODEL AND (PROJECT_IS_TOP_LEVEL OR QUERN_INSTALL))
  add_subdirectory(core/model)
elseif(QUERN_BUILD_MODEL)
  add_subdirectory(core/model EXCLUDE_FROM_ALL)
endif()

if(QUERN_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(QUERN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(QUERN_BUILD_BENCH)
  add_subdirectory(bench)
endif()
if(QUERN_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(QUERN_INSTALL)
  include(cmake/QuernInstall.cmake)
endif()
if(QUERN_COMPILE_CHECK)
  include(cmake/QuernCompileCheck.cmake)
endif()
