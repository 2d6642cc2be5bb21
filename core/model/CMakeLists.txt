# The target quern::model, and the command quern-model.

file(GLOB planning CONFIGURE_DEPENDS derivatives/*.cpp graph/*.cpp onnx/*.cpp onnx/operators/*.cpp
     plan/*.cpp)
add_library(quern_model_planning OBJECT ${planning} definition.cpp device.cpp errors.cpp runner.cpp)
quern_library_settings(quern_model_planning)
target_include_directories(quern_model_planning SYSTEM PRIVATE "${QUERN_PROTOZERO_HEADERS}")

add_library(quern_model model.cpp "$<TARGET_OBJECTS:quern_model_planning>")
add_library(quern::model ALIAS quern_model)
quern_library_settings(quern_model)
target_link_libraries(quern_model PUBLIC quern)
set_target_properties(quern_model PROPERTIES EXPORT_NAME model)

quern_add_kernels(quern_model quern_program SIMD FAMILIES core/patterns/program TYPES float double)
quern_add_kernels(quern_model quern_combine FAMILIES core/model/combine TYPES double)
foreach(simd IN LISTS QUERN_SIMD_TARGETS)
  quern_add_simd_kernels(quern_${simd}_program ${simd} core/patterns/program)
  target_sources(quern_model PRIVATE "$<TARGET_OBJECTS:quern_${simd}_program>")
endforeach()

add_executable(quern_model_command command/main.cpp command/report.cpp command/samples.cpp)
quern_library_settings(quern_model_command)
target_link_libraries(quern_model_command PRIVATE quern_model)
set_target_properties(quern_model_command PROPERTIES OUTPUT_NAME quern-model
                                                     INSTALL_RPATH_USE_LINK_PATH ON)
