# measure.py takes these files' commands from compile_commands.json.
add_library(quern_compile_time OBJECT every_operation.cpp kokkos_alone.cpp)
target_link_libraries(quern_compile_time PRIVATE quern::quern)
