add_executable(quern_demo demo.cpp)
target_link_libraries(quern_demo PRIVATE quern::quern)
quern_warnings(quern_demo)
