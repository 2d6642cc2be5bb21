// Each operation as its definition, in long double. This shares the checks with the kernels, and
// nothing else. The softmaxes and norms are in reference_rows.cpp.
#include <cstddef>
#include <cstring>
#include <utility>

#include "backends/serial/attention.hpp"
#include "backends/serial/elements.hpp"
#include "backends/serial/matmul.hpp"
#include "backends/serial/merge.hpp"
#include "backends/serial/pages.hpp"
#include "core/ops/attention/checks.hpp"
#include "core/ops/attention/offsets.hpp"
#include "core/ops/axpby/problem.hpp"
#include "core/ops/matmul/operation.hpp"
#include "core/ops/merge/operation.hpp"
#include "core/ops/permute/problem.hpp"

namespace quern::detail {
namespace {

using namespace serial;

void copy_in_order(const TensorRef& x, const MutableTensorRef& y, const Dims& order) {
  const int bytes = size_of(x.type());
  for_each_index(y.extents(), [&](const Dims& index) {
    Index source = 0;
    for (int dim = 0; dim < y.rank(); ++dim) {
      source += index[dim] * x.stride(static_cast<int>(order[dim]));
    }
    std::memcpy(static_cast<std::byte*>(y.data()) + offset_of(y, index) * bytes,
                static_cast<const std::byte*>(x.data()) + source * bytes, bytes);
  });
}

}  // namespace

void reference_axpby(double alpha, const TensorRef& x, double beta, const MutableTensorRef& y) {
  check_axpby(Memory::host, alpha, x, beta, y);
  for_each_index(y.extents(), [&](const Dims& index) {
    const Index place = offset_of(y, index);
    write(y, place,
          (alpha == 0 ? 0 : alpha * read(x, offset_of(x, index))) +
              (beta == 0 ? 0 : beta * read(y, place)));
  });
}

void reference_transpose(const TensorRef& x, const MutableTensorRef& y) {
  check_transpose(Memory::host, x, y);
  Dims order;
  for (int dim = 0; dim < x.rank(); ++dim) order.push_back(dim);
  std::swap(order[x.rank() - 2], order[x.rank() - 1]);
  copy_in_order(x, y, order);
}

void reference_permute(const TensorRef& x, const MutableTensorRef& y, const Dims& order) {
  check_permute(Memory::host, x, y, order);
  copy_in_order(x, y, order);
}

void reference_matmul(const TensorRef& a, const TensorRef& b, const MutableTensorRef& c,
                      const MatmulOptions& options) {
  check_matmul(Memory::host, a, b, c, options);
  multiply(a, b, c, options);
}

void reference_attention(const TensorRef& q, const TensorRef& k, const TensorRef& v,
                         const MutableTensorRef& out, const AttentionOptions& options) {
  check_attention(Memory::host, q, k, v, out, options);
  attend_batches(q, k, v, out, options);
}

void reference_attention_varlen(const TensorRef& q, const TensorRef& k, const TensorRef& v,
                                const TensorRef& q_offsets, const TensorRef& kv_offsets,
                                const MutableTensorRef& out, const AttentionOptions& options) {
  check_attention_varlen(Memory::host, q, k, v, q_offsets, kv_offsets, out, options);
  const auto check = [](const char* name, const TensorRef& offsets, const TensorRef& tokens) {
    check_offsets(name, {offsets.data(), offsets.stride(0), offsets.type()}, offsets.size() - 1,
                  tokens.extent(0));
  };
  check("q_offsets", q_offsets, q);
  check("kv_offsets", kv_offsets, k);
  attend_packed(q, k, v, q_offsets, kv_offsets, out, options);
}

void reference_attention_paged(const TensorRef& q, const TensorRef& k_pages,
                               const TensorRef& v_pages, const TensorRef& page_table,
                               const TensorRef& kv_lengths, const MutableTensorRef& out,
                               const AttentionOptions& options) {
  check_attention_paged(Memory::host, q, k_pages, v_pages, page_table, kv_lengths, out, options);
  attend_pages(q, k_pages, v_pages, page_table, kv_lengths, out, options);
}

void reference_merge_attention(const TensorRef& partial_outs, const TensorRef& partial_lses,
                               const MutableTensorRef& out, const MergeOptions& options) {
  check_merge_attention(Memory::host, partial_outs, partial_lses, out, options);
  merge_parts(partial_outs, partial_lses, out, options);
}

}  // namespace quern::detail
