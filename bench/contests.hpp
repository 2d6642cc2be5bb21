// The benchmark's contests, and each operation's at a size of the caller's choice. In each, the
// library is the first contender.
#pragma once

#include <vector>

#include "bench/contest.hpp"

namespace quern::bench {

/// The scoreboard's cases that plain Kokkos can run too, and then the benchmark's own.
std::vector<Contest> contests();

/// How many slices of so many elements make a tensor far larger than a GPU's cache.
Index slices_for(ElementType type, Index elements);

Contest axpby_contest(ElementType type, Index size);
Contest softmax_contest(ElementType type, const Shape& shape, std::vector<Contender> peers);
Contest layer_norm_contest(ElementType type, Index rows, Index length);
Contest rms_norm_contest(ElementType type, Index rows, Index length);
Contest transpose_contest(ElementType type, Index rows, Index cols);

/// Four dimensions, of which the first is as long as makes the tensor large.
Contest permute_contest(ElementType type, Index second, Index third, Index fourth,
                        const Dims& order);

/// Row-major A and C with column-major B, or all three column-major.
Contest matmul_contest(ElementType type, Index m, Index n, Index k, bool layout_left);

/// A large batch of square, row-major matrices.
Contest small_matrices_contest(ElementType type, Index size);

/// `extents` are batch, heads, length and dimension. A causal mask counts as half the work.
Contest attention_contest(ElementType type, const Dims& extents, bool causal);

/// Softmax at every power of two from 8 to 131,072 and its odd neighbours.
void add_length_sweep(std::vector<Contest>& all, ElementType type);

}  // namespace quern::bench
