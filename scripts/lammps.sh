# shellcheck shell=bash
# Provides Debian's LAMMPS. Its headers are only unpacked: their package would make Open MPI the
# machine's compiler and launcher.

lammps=$cache/lammps/usr

unpack_lammps_headers() {
  say "unpacking LAMMPS' headers into $PWD"
  open_suite "$(debian_codename)"
  unpack liblammps-dev
  close_suite
  rm -r usr/lib
}

need_lammps_headers() {
  is_debian || die "this check takes LAMMPS from Debian's packages, and needs Debian"
  provide lammps unpack_lammps_headers
}
