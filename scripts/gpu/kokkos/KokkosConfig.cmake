# Presents the headers in KOKKOS_HEADERS as a Kokkos package whose users are compiled with
# KOKKOS_COMPILE_OPTIONS. Code compiles against it, but there is nothing to link.

add_library(Kokkos::kokkoscore INTERFACE IMPORTED)
target_include_directories(Kokkos::kokkoscore INTERFACE "${KOKKOS_HEADERS}/include")
target_compile_features(Kokkos::kokkoscore INTERFACE cxx_std_20)
target_compile_options(Kokkos::kokkoscore INTERFACE ${KOKKOS_COMPILE_OPTIONS})

add_library(Kokkos::kokkos INTERFACE IMPORTED)
target_link_libraries(Kokkos::kokkos INTERFACE Kokkos::kokkoscore)
