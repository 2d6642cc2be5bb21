// What quern is timed against. The library never picks any of these.
#pragma once

#include <vector>

#include "bench/contest.hpp"

namespace quern::bench {

/// The ceiling of memory-bound work: the first input to the output, which is as large, by a kernel
/// and by `Kokkos::deep_copy`.
std::vector<Contender> copies();

// The Kokkos loops that a user would write first.
Contender plain_axpby(double alpha, double beta);
Contender plain_softmax();
Contender plain_layer_norm(double eps);  ///< of x, weight, bias and y
Contender plain_rms_norm(double eps);    ///< of x, weight and y
Contender plain_transpose();
Contender plain_permute(const Dims& order);  ///< in four dimensions
Contender plain_matmul();
Contender plain_batched_matmul();        ///< of row-major tensors in three dimensions
Contender plain_attention(bool causal);  ///< of tensors that all have the same extents
inline constexpr int plain_attention_max_dim = 128;

// Softmax along the rows of a float matrix, in the ways that tutorials go through.
Contender naive_softmax();
Contender tiled_softmax();
Contender coalesced_softmax();

// cuBLAS, where this is a CUDA build that found it and it has the operation. Otherwise nothing.
void add_cublas_axpby(Contest& contest, double alpha, double beta);
void add_cublas_transpose(Contest& contest);
void add_cublas_matmul(Contest& contest);

/// The same for OpenBLAS, on the host, in float and double.
void add_openblas_matmul(Contest& contest);

}  // namespace quern::bench
