// A periodic cell in LAMMPS' form, and the bins of a search for neighbours in it.
#pragma once

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include <Kokkos_Core.hpp>

namespace md {

struct Vector {
  KOKKOS_FUNCTION Vector operator+(const Vector& b) const { return {x + b.x, y + b.y, z + b.z}; }
  KOKKOS_FUNCTION Vector operator-(const Vector& b) const { return {x - b.x, y - b.y, z - b.z}; }
  KOKKOS_FUNCTION Vector operator*(double b) const { return {x * b, y * b, z * b}; }
  KOKKOS_FUNCTION double operator[](int axis) const { return axis == 0 ? x : axis == 1 ? y : z; }
  KOKKOS_FUNCTION double square() const { return x * x + y * y + z * z; }

  double x = 0;
  double y = 0;
  double z = 0;
};

/// Its edges are `(xx, 0, 0)`, `(xy, yy, 0)` and `(xz, yz, zz)`.
struct Cell {
  KOKKOS_FUNCTION Vector cartesian(const Vector& s) const {
    return {s.x * xx + s.y * xy + s.z * xz, s.y * yy + s.z * yz, s.z * zz};
  }

  KOKKOS_FUNCTION Vector fractional(const Vector& r) const {
    const double z = r.z / zz;
    const double y = (r.y - z * yz) / yy;
    return {(r.x - y * xy - z * xz) / xx, y, z};
  }

  /// The distance between the two faces that an axis crosses.
  double height(int axis) const {
    const Vector normal{fractional({1, 0, 0})[axis], fractional({0, 1, 0})[axis],
                        fractional({0, 0, 1})[axis]};
    return 1 / std::sqrt(normal.square());
  }

  double xx, yy, zz, xy, xz, yz;
};

/// An atom's neighbours lie within `reach` bins of its own along each axis, in any periodic image.
struct Bins {
  static constexpr int most_reach = 100;

  Bins(const Cell& cell, double cutoff, int atoms) {
    for (int axis = 0; axis < 3; ++axis) {
      const double cutoffs = cell.height(axis) / cutoff;
      if (std::isnan(cutoffs) || cutoffs * most_reach < 1)
        throw std::runtime_error("the cell is too thin");
      along[axis] = static_cast<int>(std::clamp(cutoffs, 1.0, 2 * std::cbrt(atoms) + 1));
      reach[axis] = static_cast<int>(std::ceil(along[axis] / cutoffs));
    }
  }

  int count() const { return along[0] * along[1] * along[2]; }

  /// Of a fractional position from 0 to 1.
  KOKKOS_FUNCTION int coordinate(const Vector& s, int axis) const {
    return Kokkos::min(static_cast<int>(s[axis] * along[axis]), along[axis] - 1);
  }

  KOKKOS_FUNCTION int number(const int (&coordinates)[3]) const {
    return (coordinates[0] * along[1] + coordinates[1]) * along[2] + coordinates[2];
  }

  int along[3] = {};
  int reach[3] = {};
};

}  // namespace md
