set(operations attention matmul softmax transpose axpby) # slowest to compile first

list(TRANSFORM QUERN_SPACES PREPEND "Kokkos::" OUTPUT_VARIABLE space_types)
list(JOIN space_types ", " QUERN_SPACE_TYPES)
foreach(space IN LISTS QUERN_SPACES)
  string(TOUPPER "QUERN_WITH_${space}" flag)
  set(${flag} ON)
endforeach()
configure_file(include/quern/config.hpp.in include/quern/config.hpp @ONLY)

function(quern_library_settings target)
  target_include_directories(
    ${target}
    PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
           "$<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/include>"
    PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_link_libraries(${target} PUBLIC Kokkos::kokkos)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  quern_warnings(${target})
endfunction()

# What is the same for every space: checks, canonical problems and the reference.
list(TRANSFORM operations REPLACE ".+" "src/\\0/problem.cpp" OUTPUT_VARIABLE problems)
add_library(quern ${problems} src/canonical.cpp src/checks.cpp src/overlap.cpp src/rearrange.cpp
                  src/schedule.cpp ../backends/serial/reference.cpp)
add_library(quern::quern ALIAS quern)
quern_library_settings(quern)

# The kernels, once for each space.
list(TRANSFORM operations REPLACE ".+" "src/\\0/instantiate.cpp" OUTPUT_VARIABLE kernels)
foreach(space IN LISTS QUERN_SPACES)
  string(TOLOWER "quern_${space}" target)
  add_library(${target} OBJECT ${kernels})
  quern_library_settings(${target})
  target_compile_definitions(${target} PRIVATE "QUERN_SPACE=Kokkos::${space}")
  target_sources(quern PRIVATE "$<TARGET_OBJECTS:${target}>")
endforeach()
