list(TRANSFORM QUERN_SPACES PREPEND "Kokkos::" OUTPUT_VARIABLE space_types)
list(JOIN space_types ", " QUERN_SPACE_TYPES)
foreach(space IN LISTS QUERN_SPACES)
  string(TOUPPER "QUERN_WITH_${space}" flag)
  set(${flag} ON)
endforeach()
include(../cmake/QuernHopper.cmake)
configure_file(include/quern/config.hpp.in include/quern/config.hpp @ONLY)

function(quern_library_settings target)
  target_include_directories(
    ${target}
    PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/core/include>"
           "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/core/include>"
    PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_link_libraries(${target} PUBLIC Kokkos::kokkos)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  quern_warnings(${target})
endfunction()

# What is the same for every space: checks, canonical problems, plans and the reference.
file(GLOB common CONFIGURE_DEPENDS runtime/*.cpp ops/*/*.cpp ops/*/backward/*.cpp
     ../backends/serial/*.cpp ../backends/serial/backward/*.cpp)
add_library(quern_common OBJECT ${common} "${PROJECT_SOURCE_DIR}/backends/openmp/fork.cpp"
                                "${PROJECT_SOURCE_DIR}/backends/cuda/hopper/matmul/plan.cpp")
quern_library_settings(quern_common)
quern_add_descriptions(quern_common ${QUERN_OPERATIONS})

add_library(quern "$<TARGET_OBJECTS:quern_common>")
add_library(quern::quern ALIAS quern)
quern_library_settings(quern)
quern_add_kernels(quern quern SIMD QUEUES FAMILIES ${QUERN_FAMILIES})

foreach(simd IN LISTS QUERN_SIMD_TARGETS)
  quern_add_simd_kernels(quern_${simd} ${simd} ${QUERN_FAMILIES})
  target_sources(quern PRIVATE "$<TARGET_OBJECTS:quern_${simd}>")
endforeach()
if(QUERN_SIMD_TARGETS)
  list(GET QUERN_SIMD_TARGETS -1 baseline)
  quern_add_simd_objects(quern_simd_targets ${baseline} ../backends/openmp/simd/targets.cpp)
  target_sources(quern PRIVATE "$<TARGET_OBJECTS:quern_simd_targets>")
endif()

if(QUERN_WITH_HOPPER)
  quern_add_hopper_kernels(quern_hopper)
  target_sources(quern PRIVATE "$<TARGET_OBJECTS:quern_hopper>")
endif()
