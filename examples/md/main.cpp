// Molecular dynamics in LAMMPS, on one rank, with PET's forces through `fix external`.
#include <cstdlib>
#include <exception>
#include <iostream>
#include <optional>
#include <string_view>

#include <lammps/library.h>

#include "potential.hpp"

namespace md {
namespace {

constexpr const char* usage = "usage: md [--float] MODEL.onnx CUTOFF SETUP.in [COMMAND]...\n";
constexpr const char* fix = "pet";

template <class Real>
class Driver {
 public:
  Driver(void* lammps, const quern::Model& network, const Cutoff& cutoff)
      : lammps_(lammps), model_(Potential<Real>::with_gradients(network)), cutoff_(cutoff) {}

  static void call_back(void* self, std::int64_t /*step*/, int atoms, int* /*ids*/, double** x,
                        double** f) {
    static_cast<Driver*>(self)->compute(atoms, x, f);
  }

 private:
  Cell cell() const {
    double low[3];
    double high[3];
    int is_periodic[3];
    Cell cell = {};
    lammps_extract_box(lammps_, low, high, &cell.xy, &cell.yz, &cell.xz, is_periodic, nullptr);
    if (is_periodic[0] + is_periodic[1] + is_periodic[2] < 3)
      throw std::runtime_error("the box must be periodic");
    return {high[0] - low[0], high[1] - low[1], high[2] - low[2], cell.xy, cell.xz, cell.yz};
  }

  void compute(int atoms, double** x, double** f) {
    if (atoms != lammps_get_natoms(lammps_)) throw std::runtime_error("it runs on one MPI rank");
    if (!potential_ || potential_->positions.extent_int(0) != atoms)
      potential_.emplace(model_, cutoff_, atoms);
    const auto positions = Kokkos::create_mirror_view(potential_->positions);
    const auto species = Kokkos::create_mirror_view(potential_->species);
    const auto* const types = static_cast<const int*>(lammps_extract_atom(lammps_, "type"));
    for (int i = 0; i < atoms; ++i) {
      positions(i) = {x[i][0], x[i][1], x[i][2]};
      species(i) = types[i] - 1;
      if (!std::isfinite(positions(i).square()))
        throw std::runtime_error("a position is not finite");
    }
    Kokkos::deep_copy(potential_->positions, positions);
    Kokkos::deep_copy(potential_->species, species);

    Totals totals = potential_->compute(cell());
    const auto forces =
        Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), potential_->forces);
    for (int i = 0; i < 3 * atoms; ++i) f[i / 3][i % 3] = forces(i / 3)[i % 3];
    lammps_fix_external_set_energy_global(lammps_, fix, totals.energy);
    lammps_fix_external_set_virial_global(lammps_, fix, totals.virial);
  }

  void* lammps_;
  quern::Model model_;
  Cutoff cutoff_;
  std::optional<Potential<Real>> potential_;
};

template <class Real>
void simulate(int argc, char** argv) {
  const quern::Model network(Kokkos::DefaultExecutionSpace(), argv[1],
                             {.type = quern::element_type_of<Real>()});
  char* end = nullptr;
  const Cutoff cutoff{.radius = std::strtod(argv[2], &end), .width = 0.5};
  if (*end != 0 || !std::isnormal(cutoff.radius) || cutoff.radius < cutoff.width)
    throw std::runtime_error("the cutoff must be a length of at least 0.5");

  void* const lammps = lammps_open_no_mpi(1, argv, nullptr);
  const auto check = [&] {
    char message[1024];
    if (lammps_get_last_error_message(lammps, message, sizeof message) != 0)
      throw std::runtime_error(message);
  };
  lammps_file(lammps, argv[3]);
  check();
  lammps_commands_string(
      lammps, "fix pet all external pf/callback 1 1\nfix_modify pet energy yes virial yes");
  check();
  Driver<Real> driver(lammps, network, cutoff);
  lammps_set_fix_external_callback(lammps, fix, Driver<Real>::call_back, &driver);
  for (int i = 4; i < argc; ++i) {
    lammps_command(lammps, argv[i]);
    check();
  }
  lammps_close(lammps);
  lammps_mpi_finalize();
}

}  // namespace
}  // namespace md

int main(int argc, char** argv) {
  const bool is_float = argc > 1 && argv[1] == std::string_view("--float");
  if (argc < (is_float ? 5 : 4)) {
    std::cerr << md::usage;
    return 2;
  }
  const Kokkos::ScopeGuard kokkos;
  try {
    is_float ? md::simulate<float>(argc - 1, argv + 1) : md::simulate<double>(argc, argv);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "md: " << error.what() << '\n';
    return 1;
  }
}
