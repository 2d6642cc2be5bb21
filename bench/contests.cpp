// How each operation is timed and checked, at any size.
#include "bench/contests.hpp"

#include <algorithm>
#include <string>

#include <quern/quern.hpp>

#include "bench/peers.hpp"
#include "bench/space.hpp"
#include "bench/summary.hpp"
#include "core/base/numbers.hpp"

namespace quern::bench {
namespace {

using Type = ElementType;

std::string joined(const Dims& extents, const char* separator = "x") {
  std::string text;
  for (const Index extent : extents)
    text.append(text.empty() ? "" : separator).append(std::to_string(extent));
  return text;
}

/// At most `count` positions of dimension `dim`, evenly spaced, or `step` apart, up to the last.
MutableTensorRef thinned(const MutableTensorRef& tensor, int dim, Index count, Index step = 0) {
  Dims extents = tensor.extents();
  Dims strides = tensor.strides();
  extents[dim] = std::min(count, tensor.extents()[dim]);
  if (step == 0) step = tensor.extents()[dim] / extents[dim];
  strides[dim] *= step;
  const Index first = tensor.extents()[dim] - 1 - (extents[dim] - 1) * step;
  auto* data =
      static_cast<char*>(tensor.data()) + first * tensor.strides()[dim] * size_of(tensor.type());
  return {data, tensor.type(), tensor.memory(), extents, strides};
}

MutableTensorRef thinned_throughout(MutableTensorRef tensor, Index count) {
  for (int dim = 0; dim < tensor.rank(); ++dim) tensor = thinned(tensor, dim, count);
  return tensor;
}

/// Whole rows of the matrices, some 2^16 elements of each but at least five rows.
Tensors some_rows(Tensors tensors) {
  const Index rows = std::max<Index>((1 << 16) / tensors[0].extent(1), 5);
  for (MutableTensorRef& tensor : tensors) {
    if (tensor.rank() == 2) tensor = thinned(tensor, 0, rows);
  }
  return tensors;
}

}  // namespace

Contest axpby_contest(Type type, Index size) {
  constexpr double alpha = 0.5;
  constexpr double beta = 0.7;
  Contest contest{
      .operation = "axpby",
      .description = joined({size}),
      .type = type,
      .shapes = {{{size}}, {{size}}},
      .reads_output = true,
      .flops = 3.0 * static_cast<double>(size),
      .sample =
          [](Tensors t) {
            return Tensors{thinned(t[0], 0, 9999), thinned(t[1], 0, 9999)};
          },
      .reference = [=](const Tensors& t) { reference::axpby(alpha, t[0], beta, t[1]); },
      .contenders = {{"quern", [=](const Tensors& t) { axpby(Space(), alpha, t[0], beta, t[1]); }},
                     plain_axpby(alpha, beta)}};
  add_cublas_axpby(contest, alpha, beta);
  return contest;
}

// The tensors differ in size by less than a row, so one contest times the copies for all.
void add_length_sweep(std::vector<Contest>& all, Type type) {
  const Shape whole{{slices_for(type, 1)}};
  all.push_back({.operation = length_sweep,
                 .description = joined(whole.extents),
                 .type = type,
                 .shapes = {whole, whole},
                 .sample = {},
                 .reference = {},
                 .contenders = {}});
  for (Index power = 8; power <= 1 << 17; power *= 2) {
    for (const Index length : {power - 1, power, power + 1}) {
      all.push_back(softmax_contest(type, {{slices_for(type, length), length}}, {}));
      all.back().operation = length_sweep;
      all.back().with_copies = false;
    }
  }
}

Contest matmul_contest(Type type, Index m, Index n, Index k, bool layout_left) {
  Contest contest{
      .operation = "matmul",
      .description = joined({m, n, k}) + (layout_left ? " LayoutLeft" : ""),
      .type = type,
      .shapes = {{{m, k}, layout_left}, {{k, n}, true}, {{m, n}, layout_left}},
      .flops = 2.0 * static_cast<double>(m * n * k),
      .sample =
          [](Tensors t) {
            return Tensors{thinned(t[0], 0, 37), thinned(t[1], 1, 37),
                           thinned(thinned(t[2], 0, 37), 1, 37)};
          },
      .reference = [](const Tensors& t) { reference::matmul(t[0], t[1], t[2]); },
      .contenders = {{"quern", [](const Tensors& t) { matmul(Space(), t[0], t[1], t[2]); }},
                     plain_matmul()},
      // A copy of a few rows says nothing of the time to read B.
      .with_copies = m == k && n == k};
  add_cublas_matmul(contest);
  add_openblas_matmul(contest);
  return contest;
}

Contest small_matrices_contest(Type type, Index size) {
  const Index batches = slices_for(type, 4 * size * size);
  Contest contest{
      .operation = "matmul",
      .description = joined({size, size, size}).append(" batch=").append(std::to_string(batches)),
      .type = type,
      .shapes = std::vector<Shape>(3, {{batches, size, size}}),
      .flops = 2.0 * static_cast<double>(batches * size * size * size),
      .sample =
          [](Tensors t) {
            for (MutableTensorRef& tensor : t) tensor = thinned(tensor, 0, 9);
            return t;
          },
      .reference = [](const Tensors& t) { reference::matmul(t[0], t[1], t[2]); },
      .contenders = {{"quern", [](const Tensors& t) { matmul(Space(), t[0], t[1], t[2]); }},
                     plain_batched_matmul()}};
  add_cublas_matmul(contest);
  add_openblas_matmul(contest);
  return contest;
}

Contest attention_contest(Type type, const Dims& extents, bool causal) {
  const AttentionOptions options{.causal = causal ? Causal::bottom_right : Causal::none};
  const auto last_queries_of_some_heads = [](Tensors t) {
    for (MutableTensorRef& tensor : t) tensor = thinned(thinned(tensor, 0, 2), 1, 2);
    return Tensors{thinned(t[0], 2, 9, 1), t[1], t[2], thinned(t[3], 2, 9, 1)};
  };
  const auto run = [=](const Tensors& t) { attention(Space(), t[0], t[1], t[2], t[3], options); };
  return {
      .operation = "attention",
      .description = joined(extents) + (causal ? " causal" : ""),
      .type = type,
      .shapes = std::vector<Shape>(4, {extents}),
      .flops = (causal ? 2.0 : 4.0) *
               static_cast<double>(extents[0] * extents[1] * extents[2] * extents[2] * extents[3]),
      .sample = last_queries_of_some_heads,
      .reference = [=](const Tensors& t) { reference::attention(t[0], t[1], t[2], t[3], options); },
      .contenders = {{"quern", run}, plain_attention(causal)}};
}

Index slices_for(Type type, Index elements) {
  constexpr Index bytes = Index{on_gpu ? 256 : 8} << 20;
  return detail::divide_up(bytes, elements * size_of(type));
}

Contest softmax_contest(Type type, const Shape& shape, std::vector<Contender> peers) {
  peers.insert(peers.begin(), {"quern", [](const Tensors& t) { softmax(Space(), t[0], t[1]); }});
  return {.operation = "softmax",
          .description = joined(shape.extents) + (shape.column_major ? " LayoutLeft" : ""),
          .type = type,
          .shapes = {shape, shape},
          .flops = 5.0 * static_cast<double>(shape.extents[0] * shape.extents[1]),
          .sample = some_rows,
          .reference = [](const Tensors& t) { reference::softmax(t[0], t[1]); },
          .contenders = peers};
}

Contest layer_norm_contest(Type type, Index rows, Index length) {
  const auto options = [](const Tensors& t) { return NormOptions{.weight = t[1], .bias = t[2]}; };
  const auto run = [=](const Tensors& t) { layer_norm(Space(), t[0], t[3], options(t)); };
  return {.operation = "layer_norm",
          .description = joined({rows, length}),
          .type = type,
          .shapes = {{{rows, length}}, {{length}}, {{length}}, {{rows, length}}},
          .flops = 7.0 * static_cast<double>(rows * length),
          .sample = some_rows,
          .reference = [=](const Tensors& t) { reference::layer_norm(t[0], t[3], options(t)); },
          .contenders = {{"quern", run}, plain_layer_norm(NormOptions().eps)}};
}

Contest rms_norm_contest(Type type, Index rows, Index length) {
  const auto run = [](const Tensors& t) { rms_norm(Space(), t[0], t[2], {.weight = t[1]}); };
  return {.operation = "rms_norm",
          .description = joined({rows, length}),
          .type = type,
          .shapes = {{{rows, length}}, {{length}}, {{rows, length}}},
          .flops = 4.0 * static_cast<double>(rows * length),
          .sample = some_rows,
          .reference = [](const Tensors& t) { reference::rms_norm(t[0], t[2], {.weight = t[1]}); },
          .contenders = {{"quern", run}, plain_rms_norm(NormOptions().eps)}};
}

Contest transpose_contest(Type type, Index rows, Index cols) {
  Contest contest{
      .operation = "transpose",
      .description = joined({rows, cols}),
      .type = type,
      .shapes = {{{rows, cols}}, {{cols, rows}}},
      .sample =
          [](Tensors t) {
            return Tensors{thinned_throughout(t[0], 701), thinned_throughout(t[1], 701)};
          },
      .reference = [](const Tensors& t) { reference::transpose(t[0], t[1]); },
      .contenders = {{"quern", [](const Tensors& t) { transpose(Space(), t[0], t[1]); }},
                     plain_transpose()}};
  if (rows == cols) add_cublas_transpose(contest);
  return contest;
}

Contest permute_contest(Type type, Index second, Index third, Index fourth, const Dims& order) {
  const Dims extents{slices_for(type, second * third * fourth), second, third, fourth};
  Dims reordered;
  for (const Index dim : order) reordered.push_back(extents[static_cast<int>(dim)]);
  return {.operation = "permute",
          .description = joined(extents).append(" order=").append(joined(order, ",")),
          .type = type,
          .shapes = {{extents}, {reordered}},
          .sample =
              [](Tensors t) {
                return Tensors{thinned_throughout(t[0], 19), thinned_throughout(t[1], 19)};
              },
          .reference = [=](const Tensors& t) { reference::permute(t[0], t[1], order); },
          .contenders = {{"quern", [=](const Tensors& t) { permute(Space(), t[0], t[1], order); }},
                         plain_permute(order)}};
}

}  // namespace quern::bench
