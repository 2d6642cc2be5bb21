# The target quern_one_of_each: one instantiation of each GPU kernel, compiled as the library's
# kernels are. It shows in a fraction of the library's build time whether a GPU compiler takes them.

list(GET QUERN_SPACES 0 best_space)
string(TOLOWER "quern_${best_space}" kernels)

add_library(quern_one_of_each OBJECT tests/compile/one_of_each.cpp)
target_link_libraries(quern_one_of_each PRIVATE Kokkos::kokkos)
foreach(property INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_OPTIONS)
  set_target_properties(quern_one_of_each
                        PROPERTIES ${property} "$<TARGET_PROPERTY:${kernels},${property}>")
endforeach()
