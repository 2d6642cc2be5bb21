# Installs the library, its public headers and a relocatable CMake package.

include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/quern")

# Kokkos promises no binary compatibility between minor versions, so the package records this one.
quern_describe_kokkos(QUERN_KOKKOS)
string(REGEX MATCH "^[0-9]+\\.[0-9]+" QUERN_KOKKOS_SERIES "${QUERN_KOKKOS_VERSION}")

configure_package_config_file(
  "${CMAKE_CURRENT_LIST_DIR}/quernConfig.cmake.in" "${PROJECT_BINARY_DIR}/package/quernConfig.cmake"
  INSTALL_DESTINATION "${package_dir}"
  NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file("${PROJECT_BINARY_DIR}/package/quernConfigVersion.cmake"
                                 COMPATIBILITY SameMinorVersion)

install(TARGETS quern EXPORT quernTargets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
if(QUERN_BUILD_MODEL)
  install(TARGETS quern_model EXPORT quernTargets)
  install(TARGETS quern_model_command)
endif()
if(TARGET quern_c)
  install(TARGETS quern_c EXPORT quernTargets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  install(DIRECTORY "${PROJECT_SOURCE_DIR}/bindings/c/include/" TYPE INCLUDE)
endif()
if(TARGET quern_fortran)
  set(modules "${CMAKE_INSTALL_INCLUDEDIR}/quern/fortran")
  install(TARGETS quern_fortran EXPORT quernTargets INCLUDES DESTINATION "${modules}")
  install(DIRECTORY "${PROJECT_BINARY_DIR}/bindings/modules/" DESTINATION "${modules}")
endif()
install(
  DIRECTORY "${PROJECT_SOURCE_DIR}/core/include/" "${PROJECT_BINARY_DIR}/core/include/"
  TYPE INCLUDE
  FILES_MATCHING PATTERN "*.hpp")
install(EXPORT quernTargets NAMESPACE quern:: DESTINATION "${package_dir}")
install(FILES "${PROJECT_BINARY_DIR}/package/quernConfig.cmake"
              "${PROJECT_BINARY_DIR}/package/quernConfigVersion.cmake"
              "${CMAKE_CURRENT_LIST_DIR}/QuernDescribeKokkos.cmake"
        DESTINATION "${package_dir}")
