add_executable(quern_sweep EXCLUDE_FROM_ALL copies.cpp main.cpp norms.cpp softmax.cpp)
target_link_libraries(quern_sweep PRIVATE quern_contests)
quern_warnings(quern_sweep)

# A candidate may ask for more resident teams than an AMD GPU can have.
target_compile_options(quern_sweep PRIVATE "$<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>")
