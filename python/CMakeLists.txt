find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT nanobind_DIR AND NOT nanobind_ROOT)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(quern_python NOMINSIZE NB_SUPPRESS_WARNINGS src/binding.cpp src/call.cpp
                    src/kind.cpp src/module.cpp src/options.cpp ../bindings/runtime/runtime.cpp)
target_include_directories(quern_python PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(quern_python PRIVATE quern::quern)
if(QUERN_BUILD_MODEL)
  target_sources(quern_python PRIVATE src/model.cpp)
  target_link_libraries(quern_python PRIVATE quern::model)
  set_property(SOURCE src/module.cpp PROPERTY COMPILE_DEFINITIONS QUERN_WITH_MODEL)
endif()
quern_warnings(quern_python)

# The build tree holds an importable package, whose Python files are links to the sources.
set(package "${CMAKE_CURRENT_BINARY_DIR}/package/quern")
set_target_properties(
  quern_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "$<1:${package}>"
                          INSTALL_RPATH_USE_LINK_PATH ON)
file(MAKE_DIRECTORY "${package}")
file(GLOB sources CONFIGURE_DEPENDS quern/*.py quern/*.pyi quern/py.typed)
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK "${source}" "${package}/${name}" SYMBOLIC)
endforeach()

install(TARGETS quern_python LIBRARY DESTINATION quern COMPONENT python EXCLUDE_FROM_ALL)
