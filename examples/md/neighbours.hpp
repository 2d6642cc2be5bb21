// Each atom's neighbours within a cutoff, in a fixed number of slots. The atoms of a bin are a
// linked list, in no fixed order, so each atom then sorts its own neighbours.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "cell.hpp"

namespace md {

/// A neighbour in one periodic image, as a number.
struct Image {
  KOKKOS_FUNCTION static Image of(int atom, const int (&shift)[3]) {
    std::int64_t code = atom;
    for (const int cells : shift) code = code * 256 + cells + 128;
    return {code};
  }

  KOKKOS_FUNCTION int atom() const { return static_cast<int>(code >> 24); }
  KOKKOS_FUNCTION int shift(int axis) const {
    return static_cast<int>(code >> (16 - 8 * axis) & 255) - 128;
  }

  /// How this neighbour sees `centre`.
  KOKKOS_FUNCTION Image reverse(int centre) const {
    return of(centre, {-shift(0), -shift(1), -shift(2)});
  }

  std::int64_t code;
};

struct Neighbours {
  Neighbours(int atoms, int slots)
      : wrapped("wrapped", atoms),
        next("next", atoms),
        counts("counts", atoms),
        images("images", atoms, slots) {}

  /// Throws if an atom has more than there are slots.
  void find(const Kokkos::View<Vector*>& positions, const Cell& new_cell, double cutoff) {
    cell = new_cell;
    const int atoms = positions.extent_int(0);
    const Bins bins(cell, cutoff, atoms);
    if (heads.extent_int(0) != bins.count()) Kokkos::realloc(heads, bins.count());
    Kokkos::deep_copy(heads, -1);
    Kokkos::parallel_for(
        "md::bin", atoms, KOKKOS_CLASS_LAMBDA(int i) {
          const Vector s = cell.fractional(positions(i));
          const Vector w = wrapped(i) =
              s - Vector{Kokkos::floor(s.x), Kokkos::floor(s.y), Kokkos::floor(s.z)};
          const int bin =
              bins.number({bins.coordinate(w, 0), bins.coordinate(w, 1), bins.coordinate(w, 2)});
          next(i) = Kokkos::atomic_exchange(&heads(bin), i);
        });
    int most = 0;
    Kokkos::parallel_reduce(
        "md::search", atoms,
        KOKKOS_CLASS_LAMBDA(int i, int& so_far) {
          counts(i) = 0;
          search(i, bins, cutoff);
          so_far = Kokkos::max(so_far, counts(i));
        },
        Kokkos::Max<int>(most));
    if (most > images.extent_int(1)) {
      throw std::runtime_error("an atom has " + std::to_string(most) +
                               " neighbours, but the model has " +
                               std::to_string(images.extent(1)) + " slots: export it with more");
    }
  }

  /// The reverse edge has exactly the opposite one.
  KOKKOS_FUNCTION Vector edge(int centre, Image image) const {
    const Vector shift{1.0 * image.shift(0), 1.0 * image.shift(1), 1.0 * image.shift(2)};
    return cell.cartesian((wrapped(image.atom()) - wrapped(centre)) + shift);
  }

  KOKKOS_FUNCTION int slot_of_reverse(int centre, Image image) const {
    int slot = 0;
    while (images(image.atom(), slot).code != image.reverse(centre).code) ++slot;
    return slot;
  }

  KOKKOS_FUNCTION void search(int centre, const Bins& bins, double cutoff) const {
    const int places = (2 * bins.reach[0] + 1) * (2 * bins.reach[1] + 1) * (2 * bins.reach[2] + 1);
    for (int place = 0; place < places; ++place) {
      int bin[3];
      int shift[3];
      for (int axis = 0, rest = place; axis < 3; rest /= 2 * bins.reach[axis++] + 1) {
        const int unwrapped = bins.coordinate(wrapped(centre), axis) +
                              rest % (2 * bins.reach[axis] + 1) - bins.reach[axis];
        bin[axis] = (unwrapped % bins.along[axis] + bins.along[axis]) % bins.along[axis];
        shift[axis] = (unwrapped - bin[axis]) / bins.along[axis];
      }
      for (int other = heads(bins.number(bin)); other >= 0; other = next(other)) {
        const Image image = Image::of(other, shift);
        const bool is_itself = other == centre && place == places / 2;
        if (!is_itself && edge(centre, image).square() <= cutoff * cutoff) insert(centre, image);
      }
    }
  }

  KOKKOS_FUNCTION void insert(int centre, Image image) const {
    int slot = counts(centre)++;
    if (slot >= images.extent_int(1)) return;
    for (; slot > 0 && images(centre, slot - 1).code > image.code; --slot)
      images(centre, slot) = images(centre, slot - 1);
    images(centre, slot) = image;
  }

  Cell cell = {};
  Kokkos::View<Vector*> wrapped;  ///< fractional, from 0 to 1
  Kokkos::View<int*> heads;       ///< each bin's first atom, or -1
  Kokkos::View<int*> next;
  Kokkos::View<int*> counts;
  Kokkos::View<Image**> images;
};

}  // namespace md
