// Each operation as its definition, in long double. This shares the checks with the kernels, and
// nothing else. The softmaxes and norms are in reference_rows.cpp.
#include <cmath>
#include <cstddef>
#include <cstring>
#include <utility>
#include <vector>

#include "backends/serial/elements.hpp"
#include "core/src/attention/problem.hpp"
#include "core/src/axpby/problem.hpp"
#include "core/src/matmul/problem.hpp"
#include "core/src/permute/problem.hpp"

namespace quern::detail {
namespace {

using namespace serial;

void take_softmax(std::vector<Wide>& row) {
  Wide largest = minus_infinity;
  for (const Wide value : row) largest = std::max(largest, value);
  Wide sum = 0;
  for (Wide& value : row) {
    value = std::exp(value - largest);
    sum += value;
  }
  for (Wide& value : row) value /= sum;
}

/// The sum of products along two lines, given by their first elements and their dimensions.
Wide dot(const TensorRef& a, const Dims& a_index, int a_dim, const TensorRef& b,
         const Dims& b_index, int b_dim) {
  return with_type(a.type(), [&]<class T>() {
    const T* left = static_cast<const T*>(a.data()) + offset_of(a, a_index);
    const T* right = static_cast<const T*>(b.data()) + offset_of(b, b_index);
    Wide sum = 0;
    for (Index i = 0; i < a.extent(a_dim); ++i) {
      sum += Wide{static_cast<double>(left[i * a.stride(a_dim)])} *
             static_cast<double>(right[i * b.stride(b_dim)]);
    }
    return sum;
  });
}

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
  const bool has_rows = a.rank() > 1;
  const bool has_cols = b.rank() > 1;
  const int batch_rank = std::max({a.rank(), b.rank(), 2}) - 2;
  for_each_index(c.extents(), [&](const Dims& index) {
    Dims in_a(std::ranges::subrange(index.begin(), index.begin() + batch_rank));
    Dims in_b = in_a;
    in_a.push_back(has_rows ? index[batch_rank] : 0);
    in_a.push_back(0);
    in_b.push_back(0);
    in_b.push_back(has_cols ? index[index.size() - 1] : 0);

    const Index place = offset_of(c, index);
    Wide value = options.beta == 0 ? 0 : options.beta * read(c, place);
    if (options.alpha != 0) value += options.alpha * dot(a, in_a, -1, b, in_b, has_cols ? -2 : -1);
    write(c, place, value);
  });
}

void reference_attention(const TensorRef& q, const TensorRef& k, const TensorRef& v,
                         const MutableTensorRef& out, const AttentionOptions& options) {
  check_attention(Memory::host, q, k, v, out, options);
  const Index heads = q.rank() > 2 ? q.extent(-3) : 1;
  const Index key_heads = k.rank() > 2 ? k.extent(-3) : 1;
  const Index queries = q.rank() > 1 ? q.extent(-2) : 1;
  const Index keys = k.extent(-2);
  const Wide scale = options.scale ? *options.scale : 1 / std::sqrt(Wide(q.extent(-1)));

  const Dims rows{out.rank() > 3 ? out.extent(-4) : 1, heads, queries, 1};
  for_each_index(rows, [&](const Dims& index) {
    const Index query = index[2];
    const Index key_head = index[1] / (heads / key_heads);
    const Index last_seen = options.causal == Causal::none       ? keys
                            : options.causal == Causal::top_left ? query
                                                                 : query + keys - queries;
    std::vector<Wide> weights;
    for (Index key = 0; key < keys && key <= last_seen; ++key) {
      weights.push_back(scale * dot(q, index, -1, k, {index[0], key_head, key, 0}, -1));
    }
    if (std::ranges::all_of(weights, [](Wide score) { return score == minus_infinity; })) {
      weights.clear();
    }
    take_softmax(weights);

    std::vector<Wide> result(v.extent(-1));
    for (Index key = 0; key < std::ssize(weights); ++key) {
      const std::vector<Wide> value = read_line(v, {index[0], key_head, key, 0}, -1);
      for (Index i = 0; i < std::ssize(value); ++i) result[i] += weights[key] * value[i];
    }
    write_line(out, index, -1, result);
  });
}

}  // namespace quern::detail
