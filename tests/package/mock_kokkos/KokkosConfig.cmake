# Enough of a Kokkos package to configure against: version MOCK_VERSION, with the back ends in
# MOCK_DEVICES and the architecture MOCK_ARCH.

set(macros "ARCH_${MOCK_ARCH}")
string(REPLACE "." ";" numbers ${MOCK_VERSION})
foreach(part MAJOR MINOR PATCH)
  list(POP_FRONT numbers number)
  list(APPEND macros "VERSION_${part} ${number}")
endforeach()
foreach(device IN LISTS MOCK_DEVICES)
  list(APPEND macros "ENABLE_${device}")
  set(Kokkos_ENABLE_${device} ON) # as the real package does, hiding the user's cache entry
endforeach()

list(TRANSFORM macros REPLACE "(.+)" "#define KOKKOS_\\1\n")
file(WRITE "${CMAKE_BINARY_DIR}/mock_kokkos/KokkosCore_config.h" ${macros})

add_library(Kokkos::kokkoscore INTERFACE IMPORTED)
target_include_directories(Kokkos::kokkoscore INTERFACE "${CMAKE_BINARY_DIR}/mock_kokkos")
add_library(Kokkos::kokkos INTERFACE IMPORTED)
target_link_libraries(Kokkos::kokkos INTERFACE Kokkos::kokkoscore)
