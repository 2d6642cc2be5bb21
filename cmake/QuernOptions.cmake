# The QUERN_* options, and the packages that the optional parts need.

# Declares the option of a part that needs `package`, and finds the package. ON insists on it;
# AUTO, the default at the top level, leaves the part out where the package is missing.
macro(quern_optional_part option part package)
  if(PROJECT_IS_TOP_LEVEL)
    set(${option} AUTO CACHE STRING "Build the ${part}: ON, OFF, or AUTO (if ${package} is found)")
  else()
    option(${option} "Build the ${part}" OFF)
  endif()

  if(${option} STREQUAL "AUTO")
    find_package(${package} QUIET)
    if(NOT ${package}_FOUND)
      message(STATUS "quern: skipping the ${part}, as the package ${package} was not found")
      set(${option} OFF)
    endif()
  elseif(${option})
    find_package(${package} REQUIRED)
  endif()
endmacro()

set(QUERN_BUILD_MODEL AUTO CACHE STRING "Build quern::model: ON, OFF, or AUTO (if protozero is found)")
if(QUERN_BUILD_MODEL)
  find_path(QUERN_PROTOZERO_HEADERS protozero/pbf_reader.hpp DOC "The folder that holds protozero/")
  if(NOT QUERN_PROTOZERO_HEADERS AND QUERN_BUILD_MODEL STREQUAL "AUTO")
    message(STATUS "quern: skipping quern::model, as protozero's headers were not found")
    set(QUERN_BUILD_MODEL OFF)
  elseif(NOT QUERN_PROTOZERO_HEADERS)
    message(FATAL_ERROR "quern: QUERN_BUILD_MODEL is on, but protozero's headers were not found. "
                        "Install libprotozero-dev, or set QUERN_PROTOZERO_HEADERS.")
  endif()
endif()

option(QUERN_BUILD_C "Build quern::c, the C interface of models" ${PROJECT_IS_TOP_LEVEL})
option(QUERN_BUILD_FORTRAN "Build quern::fortran, the Fortran module of models, and quern::c" OFF)
if(QUERN_BUILD_FORTRAN AND NOT QUERN_BUILD_MODEL)
  message(FATAL_ERROR "quern: QUERN_BUILD_FORTRAN needs QUERN_BUILD_MODEL, and so protozero's headers.")
endif()

option(QUERN_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
quern_optional_part(QUERN_BUILD_TESTS tests GTest)
quern_optional_part(QUERN_BUILD_BENCH benchmarks benchmark)
option(QUERN_BUILD_PYTHON "Build the Python package, which needs nanobind" OFF)
option(QUERN_INSTALL "Generate the install rules" ${PROJECT_IS_TOP_LEVEL})
option(QUERN_WERROR "Treat compiler warnings as errors" OFF)
option(QUERN_COMPILE_CHECK "Add the target quern_one_of_each, which samples the GPU kernels" OFF)
mark_as_advanced(QUERN_COMPILE_CHECK)
