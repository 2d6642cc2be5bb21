// Calls that must not compile. expect_errors.cmake looks for each message in the compiler's output.
#include <Kokkos_Core.hpp>

#include <quern/quern.hpp>

#ifdef QUERN_COMPILE_WRONG_VIEWS

/// A compiler reports the same types only once.
template <int Distinct>
using ReadOnly = Kokkos::View<const float** [Distinct]>;

void write_to_constants(const Kokkos::View<float***>& batch, const Kokkos::View<float****>& pages,
                        const Kokkos::View<int*>& integers, const quern::TensorRef& reference) {
  // error: quern: the output is read-only
  quern::axpby(1, batch, 1, ReadOnly<1>());
  // error: quern: the output is read-only
  quern::softmax(batch, ReadOnly<2>());
  // error: quern: the output is read-only
  quern::log_softmax(batch, ReadOnly<3>());
  // error: quern: the output is read-only
  quern::layer_norm(batch, ReadOnly<4>());
  // error: quern: the output is read-only
  quern::rms_norm(batch, ReadOnly<5>());
  // error: quern: the output is read-only
  quern::transpose(batch, ReadOnly<6>());
  // error: quern: the output is read-only
  quern::permute(batch, ReadOnly<7>(), {0, 1, 2});
  // error: quern: the output is read-only
  quern::matmul(batch, batch, ReadOnly<8>());
  // error: quern: the output is read-only
  quern::attention(batch, batch, batch, ReadOnly<9>());
  // error: quern: the output is read-only
  quern::attention_varlen(batch, batch, batch, integers, integers, ReadOnly<10>());
  // error: quern: the output is read-only
  quern::attention_paged(batch, pages, pages, integers, integers, ReadOnly<11>());
  // error: quern: the output is read-only
  quern::merge_attention(pages, batch, ReadOnly<12>());
  // error: quern: the output is read-only
  quern::softmax(batch, reference);
  // error: quern: an output cannot be a const View
  quern::layer_norm(batch, batch, {.sum = ReadOnly<20>()});
  // error: quern: a View must hold double, float, float16 or bfloat16
  quern::softmax(batch, batch, {.mask = Kokkos::View<short*>()});
}

void call_wrongly(const Kokkos::View<float>& scalar, const Kokkos::View<float*>& vector,
                  const Kokkos::View<float**>& matrix, const Kokkos::View<float***>& batch,
                  const Kokkos::View<float*****>& rank_5) {
  // error: quern: elements must be double, float, quern::float16 or quern::bfloat16
  quern::softmax(Kokkos::View<int*>(), Kokkos::View<int*>());
  // error: quern: the tensors of a call must have one element type
  quern::softmax(Kokkos::View<double*>(), vector);
#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)
  // error on a GPU: quern: the execution space cannot reach this View's memory space
  quern::softmax(Kokkos::View<float*, Kokkos::HostSpace>(), vector);
#endif

  // error: quern::axpby: x has more dimensions than y
  quern::axpby(1, matrix, 1, vector);
  // error: quern::copy: x has more dimensions than y
  quern::copy(matrix, vector);
  // error: quern::activate: x and y must have one rank
  quern::activate(matrix, vector, quern::Activation::tanh);
  // error: quern::gate: x and y must have one rank
  quern::gate(matrix, matrix, vector);
  // error: quern::rope: x and y must have one rank
  quern::rope(matrix, Kokkos::View<int*>(), batch);
  // error: quern: indices and positions must be 32- or 64-bit integers
  quern::gather(matrix, vector, matrix);
  // error: quern::gather: y must have the dimensions of indices
  quern::gather(matrix, Kokkos::View<int**>(), matrix);
  // error: quern::scatter_add: x must have the dimensions of indices
  quern::scatter_add(batch, Kokkos::View<int*>(), matrix);
  // error: quern: a reduction's y has the rank of x, or one less
  quern::sum(batch, vector);
  // error: quern::cross_entropy: targets must have one dimension fewer
  quern::cross_entropy(batch, Kokkos::View<int*>(), matrix);
  // error: quern::softmax: x and y must have one rank
  quern::softmax(matrix, vector);
  // error: quern: a norm's x needs at least one dimension
  quern::layer_norm(scalar, scalar);
  // error: quern: a norm's x and y must have one rank
  quern::rms_norm(matrix, vector);
  // error: quern::permute: x and y must have one rank
  quern::permute(matrix, batch, {1, 0});
  // error: quern::transpose: x needs at least two dimensions
  quern::transpose(vector, vector);
  // error: quern::transpose: x and y must have one rank
  quern::transpose(matrix, batch);
  // error: quern::matmul: a and b need at least one dimension
  quern::matmul(scalar, matrix, matrix);
  // error: quern::matmul: c must have the rank of the product of a and b
  quern::matmul(matrix, vector, matrix);
  // error: quern::attention: q must have 1 to 4 dimensions
  quern::attention(rank_5, matrix, matrix, rank_5);
  // error: quern::attention: k and v must have 2 to 4 dimensions
  quern::attention(matrix, vector, vector, matrix);
  // error: quern::attention: a rank-1 q goes with rank-2 k and v
  quern::attention(vector, batch, batch, vector);
  // error: quern::attention: out must have the highest rank of q, k and v
  quern::attention(matrix, matrix, matrix, batch);
  // error: quern::attention_varlen: q, k, v and out must be
  quern::attention_varlen(matrix, batch, batch, Kokkos::View<int*>(), Kokkos::View<int*>(), batch);
  // error: quern::attention_varlen: offsets must be 32- or 64-bit integers
  quern::attention_varlen(batch, batch, batch, vector, Kokkos::View<int*>(), batch);
  // error: quern::attention_varlen: offsets must have one dimension
  quern::attention_varlen(batch, batch, batch, Kokkos::View<int*>(), Kokkos::View<int**>(), batch);

  const Kokkos::View<float****> pages;
  const Kokkos::View<int**> table;
  const Kokkos::View<int*> lengths;
  // error: quern::attention_paged: page numbers and lengths must be 32- or 64-bit integers
  quern::attention_paged(pages, pages, pages, matrix, lengths, pages);
  // error: quern::attention_paged: q must have 2 to 4 dimensions
  quern::attention_paged(vector, pages, pages, table, lengths, pages);
  // error: quern::attention_paged: k_pages and v_pages must be
  quern::attention_paged(pages, batch, pages, table, lengths, pages);
  // error: quern::attention_paged: page_table must be
  quern::attention_paged(pages, pages, pages, Kokkos::View<int>(), lengths, pages);
  // error: quern::attention_paged: kv_lengths must be
  quern::attention_paged(pages, pages, pages, table, table, pages);
  // error: quern::attention_paged: out must have 4 dimensions
  quern::attention_paged(batch, pages, pages, table, lengths, batch);
  // error: quern::merge_attention: partial_outs must be
  quern::merge_attention(vector, scalar, scalar);
  // error: quern::merge_attention: partial_lses must hold float
  quern::merge_attention(batch, Kokkos::View<double**>(), matrix);
  // error: quern::merge_attention: partial_lses must have one dimension fewer
  quern::merge_attention(batch, batch, matrix);
  // error: quern::merge_attention: out must have one dimension fewer
  quern::merge_attention(batch, matrix, batch);
}

#endif
