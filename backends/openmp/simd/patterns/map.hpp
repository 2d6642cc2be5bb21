// A map, with each byte moved once. A task is a piece of one contiguous line, which goes from
// memory through registers and back. Tensors of other strides or of mixed types go through scratch,
// a patch of a plane at a time.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "backends/openmp/simd/vector/blocks.hpp"
#include "backends/openmp/simd/vector/math.hpp"
#include "backends/openmp/simd/vector/positions.hpp"
#include "core/patterns/map/problem.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// A core draws more from memory in a few distant stretches than in one, except on Zen 5, which is
/// AMD's first with this instruction.
inline Index stretches_at_once() {
#if HWY_ARCH_X86
  if (__builtin_cpu_is("amd") && __builtin_cpu_supports("avx512vp2intersect")) return 1;
#endif
  return 4;
}

template <class Real, class Problem>
class MapSchedules {
  using V = Lanes<Real>;
  using Formula = typename Problem::template Formula<Math, V>;
  static constexpr int tensors = Problem::tensors;

 public:
  MapSchedules(const Threads& threads, const Problem& map)
      : threads_(threads), map_(map), formula_(map) {}

  void run() const {
    const bool is_contiguous =
        map_.along.extent == 1 || std::ranges::count(map_.along.strides, 1) == tensors;
    if (!is_contiguous || !map_.has_one_type() || !take_schedule("packed")) return run_patches();
    with_element<Real>(map_.type, [&]<class T>(T /*tag*/) { run_lines<T>(); });
  }

 private:
  template <class T>
  void run_lines() const {
    const Index extent = map_.along.extent;
    const Index length =
        std::clamp<Index>(extent / (8 * threads_.count()), 1 << 12, 1 << 18) & -cache_line;
    const Index pieces = divide_up(extent, length);
    const auto work = [&](Index first, Index last, Scratch& /*scratch*/) {
      for_each_piece(map_.starts, pieces, first, last,
                     [&](const Offsets<tensors>& start, Index piece) {
                       std::array<T*, tensors> data;
                       for (int i = 0; i < tensors; ++i)
                         data[i] = static_cast<T*>(map_.data[i]) + start[i] + piece * length;
                       map_elements(formula_, data, min(length, extent - piece * length));
                     });
    };
    threads_.share(map_.label.or_else("packed"), map_.starts.count * pieces,
                   map_.elements() * tensors / 12, work);
  }

  void run_patches() const {
    constexpr Index area = 4096;
    struct Patches {
      Real of[tensors][area];
    };
    const int closest = closest_axis(map_.starts);
    const Axis<tensors>& across = map_.starts.axes[closest];
    const IndexMap<tensors> planes = without_axis(map_.starts, closest);
    const Index height = PowerOfTwo(across.extent, 32).value();
    const Index width = area / height;
    const Index patches_along = divide_up(map_.along.extent, width);
    const Index patches = patches_along * divide_up(across.extent, height);

    const auto work = [&](Index first, Index last, Scratch& scratch) {
      for_each_piece(planes, patches, first, last, [&](const Offsets<tensors>& start, Index patch) {
        const Index col = divmod(patch, patches_along) * width;
        const auto block_of = [&](int i) {
          const Matrix<void> plane{map_.data[i], across.extent, map_.along.extent,
                                   across.strides[i], map_.along.strides[i]};
          return Sink{plane, map_.types[i]}.moved(start[i]).part(patch * height, col, height,
                                                                 width);
        };
        const Index pitch = in_whole_vectors<Real>(block_of(0).cols);
        std::array<Real*, tensors> data;
        for (int i = 0; i < tensors; ++i) {
          data[i] = scratch.as<Patches>().of[i];
          if (formula_.reads(i)) load_any(block_of(i).readable(), {data[i], pitch});
        }
        map_elements(formula_, data, block_of(0).rows * pitch);
        for (int i = Problem::inputs; i < tensors; ++i) store_any({data[i], pitch}, block_of(i));
      });
    };
    threads_.share(map_.label.or_else("scalar"), planes.count * patches, map_.elements(), work);
  }

  /// Vectors of double convert to no other type, so such a block goes element by element. Returns
  /// whether it is one, and then has called `visit(element, row, col)`.
  template <class Void, class Visit>
  static bool visit_if_narrower(const Block<Void>& block, const Visit& visit) {
    if (!Problem::mixes_types || !is_floating(block.type) ||
        real_type_of(block.type) == *element_type_of<Real>())
      return false;
    with_element<float>(block.type, [&]<class T>(T /*tag*/) {
      auto* const data =
          static_cast<std::conditional_t<std::is_const_v<Void>, const T, T>*>(block.data);
      for (Index row = 0; row < block.rows; ++row) {
        for (Index col = 0; col < block.cols; ++col)
          visit(data[row * block.row_stride + col * block.col_stride], row, col);
      }
    });
    return true;
  }

  static void load_any(const Source& from, Dense<Real> to) {
    const auto widen = [&](auto element, Index row, Index col) { to[row][col] = element; };
    if (!visit_if_narrower(from, widen)) load_block(from, to);
  }

  static void store_any(Readable<Real> from, const Sink& to) {
    const auto round = [&]<class T>(T& element, Index row, Index col) {
      element = static_cast<T>(from[row][col]);
    };
    if (!visit_if_narrower(to, round)) store_block<Real>(from, to);
  }

  /// The elements are contiguous. It takes copies, which stay in registers.
  template <class T>
  HWY_FLATTEN static void map_elements(const Formula formula, const std::array<T*, tensors> data,
                                       Index count) {
    const auto map_vector = [&](Index at) {
      map_values(
          formula, [&](int i) { return load_as<Real>(data[i] + at); },
          [&](int i, Vec<Real> values) { store(values, data[i] + at); },
          std::make_integer_sequence<int, tensors>());
    };
    constexpr Index line = cache_line / sizeof(T);
    const Index ways = stretches_at_once();
    const Index lead = 32 * cache_line / ways;
    // An odd number of lines keeps the stretches in different sets of the cache.
    const Index stretch = count < 1024 * line ? 0 : ((count / line / ways - 1) | 1) * line;
    for (Index first = 0; first < stretch; first += line) {
      for (Index at = first; at < ways * stretch; at += stretch) {
        HWY_UNROLL(8)
        for (int i = 0; i < tensors; ++i) {
          if (i >= Problem::inputs || formula.reads(i)) prefetch<Cache::first>(data[i] + at, lead);
        }
        HWY_UNROLL(4)
        for (Index i = 0; i < line; i += lanes<Real>) map_vector(at + i);
      }
    }

    Index at = ways * stretch;
    for (; at + lanes<Real> <= count; at += lanes<Real>) map_vector(at);
    if (at == count) return;
    map_values(
        formula, [&](int i) { return load_some<Real>(data[i] + at, count - at); },
        [&](int i, Vec<Real> values) { store_some(values, data[i] + at, count - at); },
        std::make_integer_sequence<int, tensors>());
  }

  template <class Read, class Write, int... Tensor>
  HWY_INLINE static void map_values(const Formula& formula, const Read& read, const Write& write,
                                    std::integer_sequence<int, Tensor...> /*tensors*/) {
    V values[] = {(formula.reads(Tensor) ? lanes_of(read(Tensor)) : V{})...};
    formula(values[Tensor]...);
    ((Tensor < Problem::inputs ? void() : write(Tensor, vector_of(values[Tensor]))), ...);
  }

  const Threads& threads_;
  const Problem& map_;
  Formula formula_;
};

template <class Real, MapProblem Problem>
void schedule(const Threads& threads, const Problem& map) {
  MapSchedules<Real, Problem>(threads, map).run();
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
