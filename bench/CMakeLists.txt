find_package(benchmark REQUIRED)

add_library(
  quern_contests STATIC
  contests.cpp
  cublas.cpp
  openblas.cpp
  plain_loops.cpp
  ring.cpp
  softmax_baselines.cpp
  timer.cpp)
target_include_directories(quern_contests PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(quern_contests PUBLIC quern::quern)
quern_warnings(quern_contests)

# The scoreboard's cases are compiled in, so that the program runs away from the checkout too.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS scoreboard/targets.csv)
file(READ scoreboard/targets.csv targets_csv)
file(CONFIGURE OUTPUT targets.inc CONTENT "R\"csv(@targets_csv@)csv\"\n" @ONLY)

add_executable(quern_bench cases.cpp contest.cpp main.cpp summary.cpp)
target_include_directories(quern_bench PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(quern_bench PRIVATE quern_contests benchmark::benchmark)
quern_warnings(quern_bench)

add_subdirectory(compile_time)
add_subdirectory(sweep)

find_package(OpenBLAS CONFIG QUIET)
if(OpenBLAS_FOUND)
  target_include_directories(quern_contests SYSTEM PRIVATE ${OpenBLAS_INCLUDE_DIRS})
  target_link_libraries(quern_contests PRIVATE ${OpenBLAS_LIBRARIES})
  set_property(SOURCE openblas.cpp PROPERTY COMPILE_DEFINITIONS QUERN_BENCH_OPENBLAS)
else()
  message(STATUS "quern: OpenBLAS was not found, so the benchmark leaves it out")
endif()

if("Cuda" IN_LIST QUERN_SPACES)
  find_package(CUDAToolkit QUIET)
  if(TARGET CUDA::cublas)
    target_link_libraries(quern_contests PRIVATE CUDA::cublas)
    target_compile_definitions(quern_contests PRIVATE QUERN_BENCH_CUBLAS)
  else()
    message(STATUS "quern: cuBLAS was not found, so the benchmark leaves it out")
  endif()
endif()
