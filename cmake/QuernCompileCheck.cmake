# The target quern_one_of_each: one instantiation of each GPU kernel, compiled as the library's
# kernels are. It shows in a fraction of the library's build time whether a GPU compiler takes them.

list(GET QUERN_SPACES 0 best_space)

add_library(quern_one_of_each OBJECT tests/compile/one_of_each.cpp)
quern_library_settings(quern_one_of_each)
target_compile_definitions(quern_one_of_each PRIVATE "QUERN_SPACE=Kokkos::${best_space}")
if(TARGET quern_hopper)
  quern_compile_for_hopper(quern_one_of_each)
endif()
