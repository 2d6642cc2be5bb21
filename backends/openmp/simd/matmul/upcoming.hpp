// Software prefetch into the second cache, spread over the products that come before a block's use.
#pragma once

#include <utility>

#include "backends/openmp/simd/vector/blocks.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// A block that a later product will need, to be fetched a little with each of so many tiles.
class Upcoming {
 public:
  Upcoming() = default;

  /// It lies `ahead` elements beyond `block`, where there need be no memory.
  HWY_INLINE Upcoming(const Source& block, Index tiles, Index ahead = 0)
      : data_(block.data), start_(ahead * size_of(block.type)) {
    const bool transposes = block.is_column_major();
    const Index size = size_of(block.type);
    rows_ = transposes ? block.cols : block.rows;
    stride_ = (transposes ? block.col_stride : block.row_stride) * size;
    row_bytes_ = (transposes ? block.rows : block.col_stride == 1 ? block.cols : 0) * size;
    if (stride_ == row_bytes_ && rows_ > 0) row_bytes_ *= std::exchange(rows_, 1);
    if (rows_ > 0) lines_of_tile_ = divide_up(rows_ * (row_bytes_ / cache_line + 1), tiles);
  }

  HWY_INLINE void fetch(Index tiles = 1) {
    for (Index count = tiles * lines_of_tile_; count > 0 && row_ < rows_; --count) {
      prefetch(data_, start_ + row_ * stride_ + byte_);
      byte_ += cache_line;
      if (byte_ <= row_bytes_) continue;
      byte_ = 0;
      ++row_;
    }
  }

 private:
  const void* data_ = nullptr;
  Index start_ = 0;
  Index rows_ = 0;
  Index stride_ = 0;
  Index row_bytes_ = 0;
  Index lines_of_tile_ = 0;
  Index row_ = 0;
  Index byte_ = 0;
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
