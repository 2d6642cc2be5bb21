// Attention on sequences or heads whose elements alternate in memory, as LayoutLeft has them. One
// alone would use a single element of each cache line. So a task is a bundle of adjacent ones: it
// transposes their tensors into scratch together, runs the tiled kernel on each, and transposes the
// outputs back.
#pragma once

#include "backends/openmp/simd/attention/tiled.hpp"
#include "backends/portable/subgroup.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real>
class InterleavedAttention {
  using Tiled = TiledAttention<Real>;
  static constexpr Index room = (3 << 20) / sizeof(Real);
  static constexpr Index narrowest = block_lanes<Real>;

  struct Buffers {
    Tiled tiled;
    alignas(cache_line) Real copies[room];
  };

 public:
  InterleavedAttention(const AttentionProblem& problem, Index threads)
      : problem_(problem),
        blocks_(problem),
        bundles_heads_(problem.sequences == 1 || problem.k.batch_stride != 1),
        adjacent_(bundles_heads_ ? problem.heads : problem.sequences),
        others_(bundles_heads_ ? problem.sequences : problem.heads / problem.heads_per_key_head),
        width_(cache_line / size_of(problem.type)) {
    while (width_ > narrowest && (!fits() || tasks() < 2 * threads)) width_ /= 2;
  }

  bool can_run() const {
    const bool is_dense = !problem_.q_offsets && !problem_.pages;
    return is_dense && adjacent_ >= narrowest && stride_in(problem_.k) == 1 &&
           stride_in(problem_.v) == 1 && (!bundles_heads_ || problem_.heads_per_key_head == 1) &&
           fits();
  }

  Index tasks() const { return divide_up(adjacent_, width_) * others_; }

  void operator()(Index first, Index last, Scratch& scratch) const {
    for (Index task = first; task < last; ++task) {
      Index other = task;
      const Index start = divmod(other, divide_up(adjacent_, width_)) * width_;
      const Index count = min(width_, adjacent_ - start);
      attend(bundles_heads_ ? Bundle{other, start, count} : Bundle{start, other, count},
             scratch.as<Buffers>());
    }
  }

 private:
  /// The first member's sequence and head, and how many there are.
  struct Bundle {
    Index batch;
    Index head;
    Index count;
  };

  /// What a bundle has of one tensor, in scratch.
  struct Copy {
    template <class Void>
    Copy(const Heads<Void>& tensor, Real* start)
        : first{start, tensor.first.rows, tensor.first.cols,
                in_whole_vectors<Real>(tensor.first.cols), 1},
          stride(size_of_member(tensor)) {}

    /// It stands for every sequence and head.
    template <class Void>
    Heads<Void> member(Index number) const {
      return {{first.data + number * stride, first.rows, first.cols, first.row_stride, 1}};
    }

    Dense<Real> row_of_all(Index row) const { return {first.from(row, 0).data, stride}; }
    Real* end(const Bundle& bundle) const { return first.data + bundle.count * stride; }

    Matrix<Real> first;
    Index stride;
  };

  template <class Void>
  static Index size_of_member(const Heads<Void>& tensor) {
    return pitch_for<Real>(min(tensor.first.rows, room) *
                           in_whole_vectors<Real>(tensor.first.cols));
  }

  bool fits() const {
    const Index member = size_of_member(problem_.q) + size_of_member(problem_.k) +
                         size_of_member(problem_.v) + size_of_member(problem_.out);
    return min(width_, adjacent_) * member <= room;
  }

  template <class Void>
  Index stride_in(const Heads<Void>& tensor) const {
    return bundles_heads_ ? tensor.head_stride : tensor.batch_stride;
  }

  /// One row of each member.
  template <class Void>
  Block<Void> row_of_all(const Heads<Void>& tensor, const Bundle& bundle, Index row) const {
    const Matrix<Void>& first = tensor.first;
    return Block<Void>{{first.data, bundle.count, first.cols, stride_in(tensor), first.col_stride},
                       problem_.type}
        .moved(bundle.batch * tensor.batch_stride + bundle.head * tensor.head_stride +
               row * first.row_stride);
  }

  Copy gather(const Heads<const void>& tensor, const Bundle& bundle, Real* start) const {
    const Copy copy(tensor, start);
    for (Index row = 0; row < tensor.first.rows; ++row)
      load_block(row_of_all(tensor, bundle, row), copy.row_of_all(row));
    return copy;
  }

  /// The bundle's heads are those of the keys.
  void attend(const Bundle& bundle, Buffers& buffers) const {
    const Copy k = gather(problem_.k, bundle, buffers.copies);
    const Copy v = gather(problem_.v, bundle, k.end(bundle));
    const Copy out(problem_.out, v.end(bundle));
    AttentionProblem own = problem_;
    own.type = *element_type_of<Real>();
    for (Index sharer = 0; sharer < problem_.heads_per_key_head; ++sharer) {
      const Bundle queries{bundle.batch, bundle.head * problem_.heads_per_key_head + sharer,
                           bundle.count};
      const Copy q = gather(problem_.q, queries, out.end(bundle));
      for (Index i = 0; i < bundle.count; ++i) {
        own.q = q.template member<const void>(i);
        own.k = k.template member<const void>(i);
        own.v = v.template member<const void>(i);
        own.out = out.template member<void>(i);
        attend_head(own,
                    queries.batch * own.heads + queries.head + (bundles_heads_ ? i : i * own.heads),
                    buffers.tiled);
      }
      for (Index row = 0; row < out.first.rows; ++row)
        store_block<Real>(out.row_of_all(row), row_of_all(problem_.out, queries, row));
    }
  }

  /// `head` counts those of all sequences.
  void attend_head(const AttentionProblem& own, Index head, Tiled& tiled) const {
    const Index turns = divide_up(own.q.first.rows, Tiled::most_queries);
    for (Index turn = 0; turn < turns; ++turn)
      tiled.attend(own, blocks_.at(own, head * turns + turn, 0), {own.type, own.out, own.lse});
  }

  const AttentionProblem& problem_;
  QueryBlocks<portable::Subgroup, Tiled::most_queries, Index> blocks_;
  bool bundles_heads_;  ///< or else sequences
  Index adjacent_;
  Index others_;
  Index width_;  ///< of a bundle
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
