// The copies, and each operation as a user would first write it in Kokkos.
#include <cstdint>

#include <quern/tensor_ref.hpp>

#include "bench/peers.hpp"
#include "bench/views.hpp"
#include "core/base/numbers.hpp"
#include "core/runtime/dispatch.hpp"

namespace quern::bench {
namespace plain {

using detail::RealOf;
using Grid = Kokkos::MDRangePolicy<Space, Kokkos::Rank<2>>;

struct alignas(16) Block {
  std::uint64_t words[2];
};

Unmanaged<Block*> blocks_of(const MutableTensorRef& tensor, const TensorRef& size) {
  return Unmanaged<Block*>(static_cast<Block*>(tensor.data()),
                           size.size() * size_of(size.type()) / sizeof(Block));
}

void copy(const Tensors& tensors) {
  const auto x = blocks_of(tensors.front(), tensors.back());
  const auto y = blocks_of(tensors.back(), tensors.back());
  Kokkos::parallel_for(
      "plain::copy", Range(0, static_cast<Index>(y.size())),
      KOKKOS_LAMBDA(Index i) { y(i) = x(i); });
}

void deep_copy(const Tensors& tensors) {
  Kokkos::deep_copy(Space(), blocks_of(tensors.back(), tensors.back()),
                    blocks_of(tensors.front(), tensors.back()));
}

template <class T>
void axpby(RealOf<T> alpha, const Tensors& tensors, RealOf<T> beta) {
  const auto x = view_of<T*>(tensors[0]);
  const auto y = view_of<T*>(tensors[1]);
  Kokkos::parallel_for(
      "plain::axpby", Range(0, tensors[1].size()),
      KOKKOS_LAMBDA(Index i) { y(i) = alpha * x(i) + beta * y(i); });
}

/// A team to a row, in three passes.
template <class Matrix>
void softmax(const Matrix& x, const Matrix& y) {
  using Real = RealOf<typename Matrix::value_type>;
  Kokkos::parallel_for(
      "plain::softmax", Teams(x.extent_int(0), Kokkos::AUTO), KOKKOS_LAMBDA(const Team& team) {
        const int row = team.league_rank();
        const auto columns = Kokkos::TeamThreadRange(team, x.extent_int(1));
        Real largest = 0;
        Real sum = 0;
        Kokkos::parallel_reduce(
            columns, [&](int j, Real& most) { most = Kokkos::max<Real>(most, x(row, j)); },
            Kokkos::Max<Real>(largest));
        Kokkos::parallel_reduce(
            columns, [&](int j, Real& part) { part += Kokkos::exp(x(row, j) - largest); }, sum);
        Kokkos::parallel_for(columns,
                             [&](int j) { y(row, j) = Kokkos::exp(x(row, j) - largest) / sum; });
      });
}

/// A team to a row, in three passes.
template <class T>
void layer_norm(const Tensors& tensors, RealOf<T> eps) {
  using Real = RealOf<T>;
  const auto x = view_of<T**>(tensors[0]);
  const auto weight = view_of<T*>(tensors[1]);
  const auto bias = view_of<T*>(tensors[2]);
  const auto y = view_of<T**>(tensors[3]);
  const auto length = static_cast<Real>(x.extent(1));
  Kokkos::parallel_for(
      "plain::layer_norm", Teams(x.extent_int(0), Kokkos::AUTO), KOKKOS_LAMBDA(const Team& team) {
        const int row = team.league_rank();
        const auto columns = Kokkos::TeamThreadRange(team, x.extent_int(1));
        Real sum = 0;
        Real squares = 0;
        Kokkos::parallel_reduce(
            columns, [&](int j, Real& part) { part += x(row, j); }, sum);
        const Real mean = sum / length;
        Kokkos::parallel_reduce(
            columns, [&](int j, Real& part) { part += (x(row, j) - mean) * (x(row, j) - mean); },
            squares);
        const Real rstd = 1 / Kokkos::sqrt(squares / length + eps);
        Kokkos::parallel_for(
            columns, [&](int j) { y(row, j) = (x(row, j) - mean) * rstd * weight(j) + bias(j); });
      });
}

/// A team to a row, in two passes.
template <class T>
void rms_norm(const Tensors& tensors, RealOf<T> eps) {
  using Real = RealOf<T>;
  const auto x = view_of<T**>(tensors[0]);
  const auto weight = view_of<T*>(tensors[1]);
  const auto y = view_of<T**>(tensors[2]);
  const auto length = static_cast<Real>(x.extent(1));
  Kokkos::parallel_for(
      "plain::rms_norm", Teams(x.extent_int(0), Kokkos::AUTO), KOKKOS_LAMBDA(const Team& team) {
        const int row = team.league_rank();
        const auto columns = Kokkos::TeamThreadRange(team, x.extent_int(1));
        Real squares = 0;
        Kokkos::parallel_reduce(
            columns, [&](int j, Real& part) { part += x(row, j) * x(row, j); }, squares);
        const Real rstd = 1 / Kokkos::sqrt(squares / length + eps);
        Kokkos::parallel_for(columns, [&](int j) { y(row, j) = x(row, j) * rstd * weight(j); });
      });
}

template <class T>
void transpose(const Tensors& tensors) {
  const auto x = view_of<T**>(tensors[0]);
  const auto y = view_of<T**>(tensors[1]);
  Kokkos::parallel_for(
      "plain::transpose", Grid({0, 0}, {x.extent_int(0), x.extent_int(1)}),
      KOKKOS_LAMBDA(int i, int j) { y(j, i) = x(i, j); });
}

/// A thread to an element of the output.
template <class T>
void permute(const Tensors& tensors, const Dims& order) {
  const MutableTensorRef source = permuted(tensors[0], order);
  const Kokkos::LayoutStride layout(source.extent(0), source.stride(0), source.extent(1),
                                    source.stride(1), source.extent(2), source.stride(2),
                                    source.extent(3), source.stride(3));
  const Unmanaged<T****, Kokkos::LayoutStride> x(static_cast<T*>(source.data()), layout);
  const auto y = view_of<T****>(tensors[1]);
  Kokkos::parallel_for(
      "plain::permute", Range(0, source.size()), KOKKOS_LAMBDA(Index place) {
        const Index l = place % y.extent_int(3);
        const Index k = place / y.extent_int(3) % y.extent_int(2);
        const Index j = place / y.extent_int(3) / y.extent_int(2) % y.extent_int(1);
        const Index i = place / y.extent_int(3) / y.extent_int(2) / y.extent_int(1);
        y(i, j, k, l) = x(i, j, k, l);
      });
}

template <class T>
void matmul(const Tensors& tensors) {
  const auto a = matrix_of<T>(tensors[0]);
  const auto b = matrix_of<T>(tensors[1]);
  const auto c = matrix_of<T>(tensors[2]);
  Kokkos::parallel_for(
      "plain::matmul", Grid({0, 0}, {c.extent_int(0), c.extent_int(1)}),
      KOKKOS_LAMBDA(int i, int j) {
        RealOf<T> sum = 0;
        for (int k = 0; k < a.extent_int(1); ++k) sum += a(i, k) * b(k, j);
        c(i, j) = sum;
      });
}

/// A thread to an element of the output.
template <class T>
void batched_matmul(const Tensors& tensors) {
  const auto a = view_of<T***>(tensors[0]);
  const auto b = view_of<T***>(tensors[1]);
  const auto c = view_of<T***>(tensors[2]);
  Kokkos::parallel_for(
      "plain::batched_matmul", Range(0, tensors[2].size()), KOKKOS_LAMBDA(Index place) {
        const Index j = place % c.extent_int(2);
        const Index i = place / c.extent_int(2) % c.extent_int(1);
        const Index batch = place / c.extent_int(2) / c.extent_int(1);
        RealOf<T> sum = 0;
        for (int k = 0; k < a.extent_int(2); ++k) sum += a(batch, i, k) * b(batch, k, j);
        c(batch, i, j) = sum;
      });
}

/// A thread to a query. The inputs are bounded, so no maximum is needed.
template <class T>
void attention(const Tensors& tensors, bool causal) {
  using Real = RealOf<T>;
  const auto q = view_of<T****>(tensors[0]);
  const auto k = view_of<T****>(tensors[1]);
  const auto v = view_of<T****>(tensors[2]);
  const auto out = view_of<T****>(tensors[3]);
  const int heads = q.extent_int(1);
  const int length = q.extent_int(2);
  const int dim = q.extent_int(3);
  const Real scale = 1 / Kokkos::sqrt(static_cast<Real>(dim));
  Kokkos::parallel_for(
      "plain::attention", Range(0, tensors[3].size() / dim), KOKKOS_LAMBDA(Index row) {
        const Index i = row % length;
        const Index h = row / length % heads;
        const Index b = row / length / heads;
        Real result[plain_attention_max_dim] = {};
        Real sum = 0;
        for (int j = 0; j < (causal ? i + 1 : length); ++j) {
          Real score = 0;
          for (int d = 0; d < dim; ++d) score += q(b, h, i, d) * k(b, h, j, d);
          const Real weight = Kokkos::exp(score * scale);
          for (int d = 0; d < dim; ++d) result[d] += weight * v(b, h, j, d);
          sum += weight;
        }
        for (int d = 0; d < dim; ++d) out(b, h, i, d) = result[d] / sum;
      });
}

/// A contender that calls `run.operator()<T>(tensors)` for the tensors' element type.
template <class Run>
Contender for_any_type(Run run) {
  return {"plain", [=](const Tensors& tensors) {
            detail::with_type(tensors[0].type(),
                              [&]<class T>() { run.template operator()<T>(tensors); });
          }};
}

}  // namespace plain

std::vector<Contender> copies() { return {{"copy", plain::copy}, {"deep_copy", plain::deep_copy}}; }

Contender plain_axpby(double alpha, double beta) {
  return plain::for_any_type([=]<class T>(const Tensors& tensors) {
    using Real = detail::RealOf<T>;
    plain::axpby<T>(static_cast<Real>(alpha), tensors, static_cast<Real>(beta));
  });
}

Contender plain_softmax() {
  return plain::for_any_type([=]<class T>(const Tensors& tensors) {
    plain::softmax(matrix_of<T>(tensors[0]), matrix_of<T>(tensors[1]));
  });
}

Contender coalesced_softmax() {
  return {"coalesced", [](const Tensors& tensors) {
            plain::softmax(view_of<float**>(tensors[0]), view_of<float**>(tensors[1]));
          }};
}

Contender plain_layer_norm(double eps) {
  return plain::for_any_type([=]<class T>(const Tensors& tensors) {
    plain::layer_norm<T>(tensors, static_cast<detail::RealOf<T>>(eps));
  });
}

Contender plain_rms_norm(double eps) {
  return plain::for_any_type([=]<class T>(const Tensors& tensors) {
    plain::rms_norm<T>(tensors, static_cast<detail::RealOf<T>>(eps));
  });
}

Contender plain_transpose() {
  return plain::for_any_type(
      [=]<class T>(const Tensors& tensors) { plain::transpose<T>(tensors); });
}

Contender plain_permute(const Dims& order) {
  return plain::for_any_type(
      [=]<class T>(const Tensors& tensors) { plain::permute<T>(tensors, order); });
}

Contender plain_matmul() {
  return plain::for_any_type([=]<class T>(const Tensors& tensors) { plain::matmul<T>(tensors); });
}

Contender plain_batched_matmul() {
  return plain::for_any_type(
      [=]<class T>(const Tensors& tensors) { plain::batched_matmul<T>(tensors); });
}

Contender plain_attention(bool causal) {
  return plain::for_any_type(
      [=]<class T>(const Tensors& tensors) { plain::attention<T>(tensors, causal); });
}

}  // namespace quern::bench
