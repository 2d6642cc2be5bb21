// Moving packs, and the layout of a tile in scratch.
#pragma once

#include <cstddef>
#include <cstring>

#include "core/base/pack.hpp"

namespace quern::detail::portable {

struct Place {
  int row;
  int col;
};

/// Row-major. Elements within one pack are adjacent in every back end's tile.
template <class T, int Rows, int Cols>
struct PlainTile {
  QUERN_INLINE static int offset(int row, int col) { return row * Cols + col; }

  /// The element at the sum of two places that share no bit: one that all lanes name, and a lane's
  /// own. Apart, most of the arithmetic is done once, or by the compiler.
  QUERN_INLINE T* at(Place common, Place own) {
    return elements + offset(common.row + own.row, common.col + own.col);
  }

  alignas(pack_bytes) T elements[Rows * Cols];
};

/// For scratch made of banks that span 128 bytes. The packs of each row are permuted so that these
/// cover every bank once: one pack in each of eight consecutive rows, two in each of four
/// consecutive or alternate rows, and four in each of two. So do one in every fourth row of floats.
template <class T, int Rows, int Cols>
struct SwizzledTile {
  static constexpr int width = pack_width<T>;
  static constexpr int packs_permuted = min(Cols / width, 8);
  static constexpr int span = packs_permuted * width;

  QUERN_INLINE static int offset(int row, int col) {
    const int wide_twist = (row & 7) ^ (row & 1) << 2 ^ (sizeof(T) == 4 ? row >> 3 & 1 : 0);
    const int twist = packs_permuted == 8 ? wide_twist : (row & 7) / (8 / packs_permuted);
    return row * Cols + (col & ~(span - 1)) + ((col & (span - 1)) ^ twist * width);
  }

  QUERN_INLINE T* at(Place common, Place own) {
    constexpr int size = sizeof(T);
    const int shared = offset(common.row, common.col) * size;
    const int twisted = offset(own.row, own.col) * size ^ (shared & (span * size - 1));
    return reinterpret_cast<T*>(reinterpret_cast<std::byte*>(elements) + (shared & -(span * size)) +
                                twisted);
  }

  alignas(128) T elements[Rows * Cols];
};

struct Transfers {
  template <class T, int Rows, int Cols>
  using Tile = PlainTile<T, Rows, Cols>;

  /// Whether staging may as well transpose, because it moves element by element anyway.
  static constexpr bool staging_transposes = true;

  /// `source` and `target` are aligned as a `Pack<T, Width>` is, in global memory or scratch.
  template <int Width, class T>
  QUERN_INLINE static Pack<T, Width> load(const T* source) {
    Pack<T, Width> pack;
    memcpy(static_cast<void*>(&pack), source, sizeof pack);
    return pack;
  }

  template <int Width, class T>
  QUERN_INLINE static void store(T* target, const Pack<T, Width>& pack) {
    memcpy(static_cast<void*>(target), &pack, sizeof pack);
  }

  /// The same where `target` is known to be in global memory.
  template <int Width, class T>
  QUERN_INLINE static void store_global(T* target, const Pack<T, Width>& pack) {
    store(target, pack);
  }

  /// `element + stride` in global memory, as one link of a chain. Where those are many, a compiler
  /// may otherwise multiply for each.
  template <class T>
  QUERN_INLINE static T* step(T* element, Index stride) {
    return element + stride;
  }

  // These change a word of scratch, atomically within a team, and return what it held.

  QUERN_INLINE static int fetch_add(int* word, int term) { return (*word += term) - term; }
  QUERN_INLINE static unsigned fetch_xor(unsigned* word, unsigned bits) {
    return (*word ^= bits) ^ bits;
  }

  /// Says that the cache line will soon be read.
  QUERN_INLINE static void prefetch(const void* /*address*/) {}

  /// Starts to fill one pack of scratch with `count` elements from global memory, then zeros.
  template <class T>
  QUERN_INLINE static void stage(T* target, const T* source, int count) {
    QUERN_UNROLL
    for (int i = 0; i < pack_width<T>; ++i) target[i] = i < count ? source[i] : T{};
  }

  /// The same for one element, or a zero whatever `source` is. They need no further alignment.
  template <class T>
  QUERN_INLINE static void stage_element(bool wanted, T* target, const T* source) {
    *target = wanted ? *source : T{};
  }

  /// Closes a batch of this thread's `stage` calls.
  QUERN_INLINE static void commit_staging() {}

  /// Waits until at most `Pending` of this thread's batches are under way. A team barrier then
  /// shows the finished ones to the other threads.
  template <int Pending>
  QUERN_INLINE static void await_staging() {}
};

/// For GPUs, whose compilers turn a copy of one vector type into one wide instruction.
struct WideTransfers : Transfers {
  template <class T, int Rows, int Cols>
  using Tile = SwizzledTile<T, Rows, Cols>;

  static constexpr bool staging_transposes = false;

  template <int Width, class T>
  QUERN_INLINE static Pack<T, Width> load(const T* source) {
    return *reinterpret_cast<const Pack<T, Width>*>(source);
  }

  template <int Width, class T>
  QUERN_INLINE static void store(T* target, const Pack<T, Width>& pack) {
    *reinterpret_cast<Pack<T, Width>*>(target) = pack;
  }

  template <int Width, class T>
  QUERN_INLINE static void store_global(T* target, const Pack<T, Width>& pack) {
    store(target, pack);
  }

  template <class T>
  QUERN_INLINE static void stage(T* target, const T* source, int count) {
    if (count == pack_width<T>) {
      store(target, load<pack_width<T>>(source));
    } else {
      Transfers::stage(target, source, count);
    }
  }

  /// As `stage`, with a whole pack, or with zeros whatever `source` is.
  template <class T>
  QUERN_INLINE static void stage_if(bool wanted, T* target, const T* source) {
    store(target, wanted ? load<pack_width<T>>(source) : Pack<T, pack_width<T>>{});
  }
};

}  // namespace quern::detail::portable
