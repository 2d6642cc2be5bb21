# The targets quern::c and quern::fortran. Kokkos' flags for the compiler do not reach their users.

add_library(quern_c c/model.cpp runtime/runtime.cpp)
add_library(quern::c ALIAS quern_c)
target_include_directories(quern_c PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/c/include>"
                           PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(quern_c PRIVATE quern_model)
set_target_properties(quern_c PROPERTIES EXPORT_NAME c POSITION_INDEPENDENT_CODE ON)
quern_warnings(quern_c)

if(QUERN_BUILD_FORTRAN)
  set(modules "${CMAKE_CURRENT_BINARY_DIR}/modules")
  add_library(quern_fortran fortran/tensors.f90 fortran/quern.f90)
  add_library(quern::fortran ALIAS quern_fortran)
  target_include_directories(quern_fortran PUBLIC "$<BUILD_INTERFACE:${modules}>")
  target_link_libraries(quern_fortran PRIVATE quern_c)
  set_target_properties(
    quern_fortran PROPERTIES EXPORT_NAME fortran POSITION_INDEPENDENT_CODE ON
                             Fortran_MODULE_DIRECTORY "${modules}" LINKER_LANGUAGE Fortran)
  if(QUERN_WERROR AND CMAKE_Fortran_COMPILER_ID STREQUAL GNU)
    target_compile_options(quern_fortran PRIVATE -std=f2018 -Wall -Werror)
    # gfortran 12 wrongly warns of each string that a bind(c) function takes.
    set_source_files_properties(fortran/tensors.f90 PROPERTIES COMPILE_OPTIONS -Wno-uninitialized)
  endif()
endif()
