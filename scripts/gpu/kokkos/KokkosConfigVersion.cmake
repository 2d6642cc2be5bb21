include("${KOKKOS_HEADERS}/KokkosConfigVersion.cmake")
