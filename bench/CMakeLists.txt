find_package(benchmark REQUIRED)

add_executable(
  quern_bench
  contest.cpp
  contests.cpp
  cublas.cpp
  main.cpp
  plain_loops.cpp
  ring.cpp
  softmax_baselines.cpp
  summary.cpp
  timer.cpp)
target_include_directories(quern_bench PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(quern_bench PRIVATE quern::quern benchmark::benchmark)
quern_warnings(quern_bench)

if("Cuda" IN_LIST QUERN_SPACES)
  find_package(CUDAToolkit QUIET)
  if(TARGET CUDA::cublas)
    target_link_libraries(quern_bench PRIVATE CUDA::cublas)
    target_compile_definitions(quern_bench PRIVATE QUERN_BENCH_CUBLAS)
  else()
    message(STATUS "quern: cuBLAS was not found, so the benchmark leaves it out")
  endif()
endif()
