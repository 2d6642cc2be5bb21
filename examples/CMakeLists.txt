function(quern_add_example name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE quern::quern ${ARGN})
  quern_warnings(${name})
endfunction()

quern_add_example(quern_demo demo.cpp)
if(QUERN_BUILD_MODEL)
  target_link_libraries(quern_demo PRIVATE quern::model)
  target_compile_definitions(quern_demo PRIVATE QUERN_DEMO_MODEL="${CMAKE_CURRENT_SOURCE_DIR}/morse.onnx")
endif()
# So that the tree can be installed once the demo has been built. A compile check links nothing.
if(QUERN_BUILD_MODEL AND NOT QUERN_COMPILE_CHECK)
  add_dependencies(quern_demo quern_model_command)
  if(TARGET quern_c)
    add_dependencies(quern_demo quern_c)
  endif()
endif()

find_package(nlohmann_json 3.11 QUIET)
if(nlohmann_json_FOUND)
  # Apart from Kokkos, so that a CUDA build leaves the JSON to the host's compiler.
  add_library(
    quern_model_files STATIC
    common/checkpoint.cpp common/files.cpp common/json.cpp common/safetensors.cpp
    common/vocabulary.cpp gpt2/config.cpp llama/config.cpp)
  target_include_directories(quern_model_files PUBLIC .)
  target_link_libraries(quern_model_files PRIVATE nlohmann_json::nlohmann_json)
  target_compile_features(quern_model_files PUBLIC cxx_std_20)
  quern_warnings(quern_model_files)
  quern_add_example(quern_gpt2 gpt2/main.cpp quern_model_files)
  quern_add_example(quern_llama llama/main.cpp quern_model_files)
else()
  message(STATUS "quern: skipping GPT-2 and Llama, as the package nlohmann_json was not found")
endif()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_CXX_FOUND)
  quern_add_example(quern_attention_mpi attention_mpi.cpp MPI::MPI_CXX)
else()
  message(STATUS "quern: skipping the MPI example, as the package MPI was not found")
endif()
