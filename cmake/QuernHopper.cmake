# The Hopper tier needs the architecture sm_90a, where Kokkos gives its users sm_90. This sets
# QUERN_WITH_HOPPER if the tier can be built: for a Hopper Kokkos without relocatable device code.

quern_describe_kokkos(kokkos)
_quern_find_kokkos_header(header)
file(STRINGS "${header}" relocatable REGEX "^#define KOKKOS_ENABLE_CUDA_RELOCATABLE_DEVICE_CODE")
if("Cuda" IN_LIST QUERN_SPACES AND "HOPPER90" IN_LIST kokkos_ARCHS AND NOT relocatable)
  set(QUERN_WITH_HOPPER ON)
endif()

# Gives an object library all that Kokkos would, but with sm_90a for its architecture. Kokkos'
# compiler wrapper refuses a second architecture, so the first must go.
function(quern_compile_for_hopper target)
  set_target_properties(${target} PROPERTIES LINK_LIBRARIES "")
  foreach(property INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_OPTIONS)
    set(${property} "$<TARGET_PROPERTY:Kokkos::kokkos,INTERFACE_${property}>")
  endforeach()
  target_include_directories(${target} SYSTEM PRIVATE "${INCLUDE_DIRECTORIES}")
  target_compile_definitions(${target} PRIVATE "${COMPILE_DEFINITIONS}")
  target_compile_options(${target} PRIVATE "$<FILTER:${COMPILE_OPTIONS},EXCLUDE,arch=sm_90$>")
  get_target_property(options Kokkos::kokkoscore INTERFACE_COMPILE_OPTIONS)
  if(options MATCHES "[^u]-arch=sm_90")
    target_compile_options(${target} PRIVATE "SHELL:-gencode arch=compute_90a,code=sm_90a")
  elseif(options MATCHES "--cuda-gpu-arch=sm_90")
    target_compile_options(${target} PRIVATE --cuda-gpu-arch=sm_90a)
  endif()
endfunction()

function(quern_add_hopper_kernels objects)
  set(folder backends/cuda/hopper)
  add_library(${objects} OBJECT "${PROJECT_SOURCE_DIR}/${folder}/primitives/tensor_map.cpp")
  quern_library_settings(${objects})
  quern_compile_for_hopper(${objects})

  set(call "TierOf<cuda::Backend>::enqueue<T>(const Kokkos::Cuda&")
  foreach(type IN ITEMS float16 bfloat16)
    _quern_add_unit(${objects} attention_${type} ${folder}/attention/schedules.hpp
                    "${call}, const Label&, const AttentionProblem&)" ${type})
    _quern_add_unit(${objects} attention_backward_${type} ${folder}/attention/backward/schedules.hpp
                    "${call}, const AttentionBackwardProblem&, const QueryStatistics<float>*)" ${type})
  endforeach()
  foreach(type IN ITEMS float16 bfloat16 float)
    _quern_add_unit(${objects} matmul_${type} ${folder}/matmul/schedules.hpp
                    "${call}, const Label&, const MatmulChoice&, const MatmulProblem&)" ${type})
  endforeach()
endfunction()
