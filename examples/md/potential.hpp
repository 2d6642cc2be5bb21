// PET's energy, forces and virial. The model gives the energy's gradients in each edge's vector
// `r`, its length `d` and its cutoff factor `f(d)`. By the chain rule the whole gradient in `r` is
//
//   g = dE/dr + (dE/dd + dE/df f'(d)) r / d
//
// An edge pulls on its centre with `g` and on its neighbour with `-g`, and adds `-r g^T` to the
// virial.
#pragma once

#include <cstdint>
#include <numbers>

#include <quern/model.hpp>
#include <quern/sum.hpp>

#include "neighbours.hpp"

namespace md {

/// metatrain's bump, which falls from 1 to 0 over the last `width` before the `radius`.
struct Cutoff {
  struct Factor {
    double value;
    double slope;
  };

  KOKKOS_FUNCTION Factor at(double distance) const {
    constexpr double margin = 1e-6;
    constexpr double pi = std::numbers::pi;
    const double angle =
        pi * Kokkos::clamp((distance - radius + width) / width, +margin, 1 - margin);
    const double cotangent = 1 / Kokkos::tan(angle);
    const double step = Kokkos::tanh(cotangent);
    return {(1 + step) / 2, -(1 - step * step) * (1 + cotangent * cotangent) * pi / (2 * width)};
  }

  double radius;
  double width;
};

struct Totals {
  double energy = 0;
  double virial[6] = {};  ///< xx, yy, zz, xy, xz, yz
};

/// The network computes in `Real`, and all else in double.
template <class Real>
struct Potential {
  template <class T>
  using Array = Kokkos::View<T, Kokkos::LayoutRight>;

  /// For a model that `with_gradients` has made.
  Potential(const quern::Model& gradients, const Cutoff& range, int atoms)
      : model(gradients),
        cutoff(range),
        slots(slots_of(model)),
        neighbours(atoms, slots),
        positions("positions", atoms),
        species("species", atoms),
        forces("forces", atoms),
        others("others", atoms, slots),
        reverse("reverse", atoms, slots),
        is_edge("is_edge", atoms, slots),
        vectors("vectors", atoms, slots, 3),
        by_vector("by_vector", atoms, slots, 3),
        lengths("lengths", atoms, slots),
        by_length("by_length", atoms, slots),
        factors("factors", atoms, slots),
        by_factor("by_factor", atoms, slots),
        energies("energies", atoms, 1),
        ones("ones", atoms, 1),
        shares("shares", atoms, 7),
        totals("totals", 7) {
    Kokkos::deep_copy(ones, 1);
  }

  static quern::Model with_gradients(const quern::Model& network) {
    return network.gradient(
        {.of = {"energy"}, .wrt = {"edge_vectors", "edge_distances", "cutoff_factors"}});
  }

  static int slots_of(const quern::Model& model) {
    for (const quern::Port& port : model.inputs()) {
      if (port.name == "edge_distances" && port.extents.size() == 2 && port.extents[1].size > 0)
        return static_cast<int>(port.extents[1].size);
    }
    throw std::runtime_error("the model has no edge_distances with a fixed number of slots");
  }

  /// From `positions` and `species` to `forces`.
  Totals compute(const Cell& cell);

  quern::Model model;
  Cutoff cutoff;
  int slots;
  Neighbours neighbours;
  Kokkos::View<Vector*> positions;
  Kokkos::View<std::int64_t*> species;
  Kokkos::View<Vector*> forces;
  Array<std::int64_t**> others, reverse;
  Array<bool**> is_edge;
  Array<Real***> vectors, by_vector;
  Array<Real**> lengths, by_length, factors, by_factor, energies, ones;
  Array<double**> shares;  ///< each atom's, of the virial and then of the energy
  Array<double*> totals;
};

/// An empty slot is an edge of length zero, and its own reverse.
template <class Real>
void fill_edges(const Potential<Real>& p) {
  const Neighbours neighbours = p.neighbours;
  const Cutoff cutoff = p.cutoff;
  const int slots = p.slots;
  const auto species = p.species;
  const auto others = p.others, reverse = p.reverse;
  const auto is_edge = p.is_edge;
  const auto vectors = p.vectors;
  const auto lengths = p.lengths, factors = p.factors;
  Kokkos::parallel_for(
      "md::edges", lengths.size(), KOKKOS_LAMBDA(std::int64_t edge) {
        const int i = static_cast<int>(edge / slots);
        const int slot = static_cast<int>(edge % slots);
        const bool is_there = is_edge(i, slot) = slot < neighbours.counts(i);
        const Image image = is_there ? neighbours.images(i, slot) : Image::of(i, {0, 0, 0});
        const Vector r = neighbours.edge(i, image);
        for (int axis = 0; axis < 3; ++axis) vectors(i, slot, axis) = static_cast<Real>(r[axis]);
        const double d = Kokkos::sqrt(r.square());
        lengths(i, slot) = static_cast<Real>(d);
        factors(i, slot) = is_there ? static_cast<Real>(cutoff.at(d).value) : 0;
        others(i, slot) = species(image.atom());
        reverse(i, slot) = std::int64_t{image.atom()} * slots +
                           (is_there ? neighbours.slot_of_reverse(i, image) : slot);
      });
}

/// Each atom gathers from both directions of its edges, so no sum needs an atomic.
template <class Real>
void apply_chain_rule(const Potential<Real>& p) {
  const auto counts = p.neighbours.counts;
  const Cutoff cutoff = p.cutoff;
  const int slots = p.slots;
  const auto forces = p.forces;
  const auto reverse = p.reverse;
  const auto vectors = p.vectors, by_vector = p.by_vector;
  const auto lengths = p.lengths, by_length = p.by_length, by_factor = p.by_factor,
             energies = p.energies;
  const auto shares = p.shares;
  Kokkos::parallel_for(
      "md::forces", forces.size(), KOKKOS_LAMBDA(int i) {
        const auto vector_in = [](const auto& array, std::int64_t atom, std::int64_t slot) {
          return Vector{array(atom, slot, 0), array(atom, slot, 1), array(atom, slot, 2)};
        };
        const auto gradient = [&](std::int64_t atom, std::int64_t slot) {
          const double d = lengths(atom, slot);
          const double radial = by_length(atom, slot) + by_factor(atom, slot) * cutoff.at(d).slope;
          return vector_in(by_vector, atom, slot) + vector_in(vectors, atom, slot) * (radial / d);
        };
        Vector force;
        Vector diagonal;
        Vector shear;
        for (int slot = 0; slot < counts(i); ++slot) {
          const Vector r = vector_in(vectors, i, slot);
          const Vector g = gradient(i, slot);
          force = force + g - gradient(reverse(i, slot) / slots, reverse(i, slot) % slots);
          diagonal = diagonal - Vector{r.x * g.x, r.y * g.y, r.z * g.z};
          // PET is not exactly invariant under rotation, and LAMMPS takes the symmetric part.
          shear = shear -
                  Vector{r.x * g.y + r.y * g.x, r.x * g.z + r.z * g.x, r.y * g.z + r.z * g.y} * 0.5;
        }
        forces(i) = force;
        for (int k = 0; k < 6; ++k) shares(i, k) = k < 3 ? diagonal[k] : shear[k - 3];
        shares(i, 6) = energies(i, 0);
      });
}

template <class Real>
Totals Potential<Real>::compute(const Cell& cell) {
  const Kokkos::DefaultExecutionSpace exec;
  neighbours.find(positions, cell, cutoff.radius);
  fill_edges(*this);
  model.run(exec,
            {{"element_indices_nodes", species},
             {"element_indices_neighbors", others},
             {"edge_vectors", vectors},
             {"edge_distances", lengths},
             {"padding_mask", is_edge},
             {"reverse_neighbor_index", reverse},
             {"cutoff_factors", factors},
             {"grad_energy", ones}},
            {{"energy", energies},
             {"grad_edge_vectors", by_vector},
             {"grad_edge_distances", by_length},
             {"grad_cutoff_factors", by_factor}});
  apply_chain_rule(*this);
  quern::sum(exec, shares, totals, {.dim = 0});
  const auto sums = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), totals);
  return {sums(6), {sums(0), sums(1), sums(2), sums(3), sums(4), sums(5)}};
}

}  // namespace md
