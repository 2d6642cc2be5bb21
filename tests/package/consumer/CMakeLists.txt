# A project outside the checkout. It takes quern from QUERN_GIT_URL if that is set, and otherwise
# from an installation.

cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(FIND_KOKKOS_FIRST)
  find_package(Kokkos REQUIRED)
endif()

if(QUERN_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(quern GIT_REPOSITORY "${QUERN_GIT_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(quern)
else()
  find_package(quern 0.1 REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE quern::quern)
