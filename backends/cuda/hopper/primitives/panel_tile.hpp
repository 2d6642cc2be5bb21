// One operand of wgmma in scratch. Its rows, as they lie in memory, are cut into panels 128 bytes
// wide, which the copy engine fills and swizzles. The layout is that of the PTX ISA, "Shared Memory
// Matrix Layout" and "Matrix Descriptor Format".
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cuda/hopper/primitives/tensor_map.hpp"
#include "core/tile/operand_tile.hpp"

namespace quern::detail::hopper {

/// If the two teams of a cluster need the same tile, each copies half of the rows to both.
struct PairShare {
  bool is_shared = false;
  int own = 0;
};

template <int Outer, int Depth, Contiguous Order>
class PanelTile {
 public:
  static constexpr bool along_depth = Order == Contiguous::depth;
  static constexpr int rows = along_depth ? Outer : Depth;

  __device__ __forceinline__ void fill(const TensorMap& map, Corner corner, Barrier& barrier,
                                       PairShare share = {}) {
    const int first = rows / 2 * share.own;
    corner.row += first;
    QUERN_UNROLL
    for (auto& panel : panels_) {
      map.copy(panel[first], corner, barrier, share.is_shared);
      corner.col += panel_cols;
    }
  }

  /// The same bytes, with the outer index and the depth exchanged.
  __device__ __forceinline__ const auto& transposed() const {
    constexpr Contiguous other = along_depth ? Contiguous::outer : Contiguous::depth;
    return reinterpret_cast<const PanelTile<Depth, Outer, other>&>(*this);
  }

  /// Stores the pack that is `number` on from `col`, where the swizzle has it. Their sum needs no
  /// carry, and stays within a panel.
  __device__ __forceinline__ void put(unsigned row, unsigned col, int number,
                                      const Pack<std::uint32_t, 4>& pack) {
    const unsigned first =
        (col / panel_cols * rows + row) * row_packs + (col / 8 ^ row) % row_packs;
    auto* const bytes = reinterpret_cast<std::byte*>(panels_);
    *reinterpret_cast<Pack<std::uint32_t, 4>*>(bytes + (first * pack_bytes ^ number * pack_bytes)) =
        pack;
  }

  /// A warp zeroes the rows from `first` on, and shows that to wgmma.
  __device__ __forceinline__ void clear_from(int first, int lane) {
    for (auto& panel : panels_) {
      for (int i = first * row_packs + lane; i < rows * row_packs; i += warp_size) {
        panel[i / row_packs][i % row_packs] = {};
      }
    }
    fence_async_proxy();
    __syncwarp();
  }

  /// The descriptor of what begins at `outer`, a multiple of 64, and `deep`, a multiple of 16.
  __device__ __forceinline__ std::uint64_t descriptor(int outer, int deep) const {
    constexpr std::uint32_t to_next_panel = (along_depth ? 1 : rows * row_packs) << 16;
    constexpr std::uint64_t to_next_eight_rows = std::uint64_t{8 * row_packs} << 32;
    constexpr std::uint64_t swizzle = std::uint64_t{1} << 62;
    const int row = along_depth ? outer : deep;
    const unsigned col = along_depth ? deep : outer;
    // In a cluster, an address also has the team's rank in its high bits.
    const std::uint32_t start = (shared_address(panels_) & 0x3ffff) / pack_bytes | to_next_panel;
    const std::uint32_t packs = (col / panel_cols * rows + row) * row_packs + col % panel_cols / 8;
    return swizzle | to_next_eight_rows | (start + packs);
  }

  /// What that gains for so much more depth, within one panel.
  __device__ __forceinline__ static int advance_of_descriptor(int deep) {
    return along_depth ? deep / 8 : deep * row_packs;
  }

 private:
  static constexpr int row_packs = 8;
  static constexpr int panels = divide_up(along_depth ? Depth : Outer, panel_cols);

  alignas(1024) Pack<std::uint32_t, 4> panels_[panels][rows][row_packs];
};

}  // namespace quern::detail::hopper
