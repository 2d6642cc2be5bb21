// The launches that gather and scatter.
#pragma once

#include <algorithm>
#include <bit>
#include <utility>

#include <quern/detail/execution.hpp>

#include "core/patterns/segments/kernels/bins.hpp"
#include "core/patterns/segments/kernels/few.hpp"
#include "core/patterns/segments/kernels/gather.hpp"
#include "core/patterns/segments/kernels/sums.hpp"
#include "core/patterns/segments/repacking.hpp"
#include "core/runtime/launch.hpp"
#include "core/runtime/workspace.hpp"

namespace quern::detail {

/// Returns whether it launched anything.
template <class Backend, class T, class Space>
bool gather_across(const Space& exec, const Gathering& problem) {
  if (!problem.has_finest_entries()) return false;
  const ColumnRepacking repacking(problem, ColumnRepacking::table, workspace_limit());
  if (!repacking.is_on()) return false;
  const Workspace workspace = workspace_of<Backend>(exec, repacking.bytes());
  repacking.run(executor_of(exec), workspace.data(), [&](const Segments& part) {
    using Kernel = GatherAcross<Backend, T, Backend::template Tuning<T>::gather_across>;
    launch<Backend>(exec, {problem.operation, "across"}, Kernel(part));
  });
  return true;
}

template <class Backend, class T, class Space>
void schedule(const Space& exec, const Gathering& problem) {
  using Tuning = typename Backend::template Tuning<T>;
  if constexpr (Backend::subgroup_width > 1) {
    if (gather_across<Backend, T>(exec, problem)) return;
  }
  constexpr int width = pack_width<T>;
  const ListLines lines = problem.lines();
  const auto has_packs = [&](const void* data, int tensor) {
    return lines.along.strides[tensor] == 1 &&
           misalignment<width>(static_cast<const T*>(data)) == 0 &&
           std::ranges::all_of(lines.starts.axes, [&](const Axis<3>& axis) {
             return axis.strides[tensor] % width == 0;
           });
  };
  const bool is_aligned = has_packs(problem.list, 2);
  if (lines.along.strides[1] == 0 && lines.along.strides[2] == 1 &&
      take_schedule("packed", is_aligned || lines.along.extent >= 8 * width)) {
    using Kernel = GatherRows<Backend, T, width, Tuning::gather_packs>;
    const bool is_alike = has_packs(problem.table, 0) && problem.row_stride % width == 0;
    return launch<Backend>(exec, {problem.operation, "packed"},
                           Kernel(problem, lines, is_aligned && is_alike));
  }
  launch<Backend>(exec, {problem.operation, "scalar"},
                  GatherRows<Backend, T, 1, Tuning::gather_elements>(problem, lines, false));
}

/// The launches of stable partitions, which keep their counts in `room`.
template <class Backend, LineTile Tile, class Space>
struct Partitioner {
  static constexpr int tile = Tile.threads * Tile.packs;

  static Index bytes(int items) { return Partition::bytes_for(divide_up(items, tile)); }

  /// Returns where each digit's count will be.
  template <class Source>
  const int* run(const Source& source, int items, int digits, typename Source::Item* target) const {
    const Partition plan{items, digits, static_cast<int>(divide_up(items, tile)), room,
                         room + most_digits};
    if (plan.tiles > 1) {
      launch<Backend>(exec, label, CountDigits<Backend, Source, Tile>(source, plan));
      launch<Backend>(exec, label, ScanCounts<(Tile.threads > 1 ? 1024 : 1)>(plan));
    }
    launch<Backend>(
        exec, label,
        MoveItems<Backend, Source, Tile>(source, plan, target, Backend::processors(exec)));
    return plan.totals;
  }

  const Space& exec;
  Label label;
  int* room;
};

/// For rows so narrow that they are cheaper to move than to look up. Returns whether it launched
/// anything.
template <class Backend, class T, class Space>
bool scatter_by_bins(const Space& exec, const Scattering& problem) {
  using Tuning = typename Backend::template Tuning<T>;
  using Sums = BinSums<Backend, T, Tuning::bins>;
  using Parts = Partitioner<Backend, Tuning::sort, Space>;
  using Item = BinnedRow<T>;
  const auto row_bits = static_cast<int>(
      std::bit_width(static_cast<std::uint64_t>((problem.rows - 1) / (most_digits - 1))));
  if (row_bits > Sums::most_row_bits ||
      Sums::scratch_bytes(row_bits) > Backend::largest_scratch(exec) ||
      !take_schedule("binned", problem.columns.count <= 2 * binned_columns)) {
    return false;
  }

  const Index most = max(workspace_limit() / 4 * 3 / Index{sizeof(Item)}, 1);
  const auto length =
      static_cast<int>(divide_up(problem.entries.count, divide_up(problem.entries.count, most)));
  const int piece_length = max(length / (most_digits / 2), Sums::threads * Tuning::bins.packs);
  const int spare_pieces = (length - 1) / piece_length;
  const Index blocks_bytes = (Index{2} * spare_pieces * binned_columns * sizeof(RealOf<T>))
                             << row_bits;
  const Workspace workspace = workspace_of<Backend>(
      exec, length * Index{sizeof(Item)} + blocks_bytes + Parts::bytes(length));
  Item* const items = static_cast<Item*>(workspace.data());
  auto* const blocks = reinterpret_cast<RealOf<T>*>(items + length);
  const Parts parts{exec,
                    {problem.operation, "sort"},
                    reinterpret_cast<int*>(blocks) + blocks_bytes / Index{sizeof(int)}};

  for_each_slab(problem, length, [&](EntrySlab slab) {
    for (Index first = 0; first < problem.columns.count; first += binned_columns) {
      Bins<T> bins{.items = items,
                   .totals = nullptr,
                   .count = static_cast<int>(divide_up(problem.rows, Index{1} << row_bits)),
                   .row_bits = row_bits,
                   .piece_length = piece_length,
                   .spare_pieces = spare_pieces,
                   .of_pieces = blocks,
                   .table = static_cast<T*>(problem.table),
                   .rows = problem.rows,
                   .row_stride = problem.row_stride,
                   .columns = clamp_to(problem.columns.count - first, binned_columns)};
      RowSource<T> source{
          {problem, slab}, static_cast<const T*>(problem.list), row_bits, bins.count};
      for (int i = 0; i < binned_columns; ++i) {
        const Offsets<2> offsets = problem.columns[first + min(i, bins.columns - 1)];
        bins.offsets[i] = offsets[0];
        source.columns[i] = offsets[1];
      }
      bins.totals = parts.run(source, slab.count, bins.count + 1, items);
      for (const bool adds_blocks : {false, true})
        launch<Backend>(exec, {problem.operation, "binned"}, Sums(bins, adds_blocks));
    }
  });
  return true;
}

template <class Backend, class T, class Space>
void scatter_sorted(const Space& exec, const Scattering& problem) {
  using Sums = SegmentSums<Backend, T, Backend::template Tuning<T>::scatter>;
  using Parts = Partitioner<Backend, Backend::template Tuning<float>::sort, Space>;
  constexpr int entries_of_block = (1 << fan_in_bits) - 1;  // over all levels
  const Index block_bytes = Sums::bytes_of_block(problem);
  const int length =
      slab_length(problem, 2 * Index{sizeof(Key)} + divide_up(block_bytes, entries_of_block));
  const Index blocks_bytes = length / entries_of_block * block_bytes;
  const bool may_repack = Backend::subgroup_width > 1 && length == problem.entries.count;
  const ColumnRepacking repacking(problem, ColumnRepacking::list,
                                  may_repack ? workspace_limit() / 2 - Parts::bytes(length) : 0);
  const Workspace workspace =
      workspace_of<Backend>(exec, repacking.bytes() + blocks_bytes +
                                      2 * Index{sizeof(Key)} * length + Parts::bytes(length));
  std::byte* const blocks = static_cast<std::byte*>(workspace.data()) + repacking.bytes();
  Key* keys = reinterpret_cast<Key*>(blocks + blocks_bytes);
  Key* spare = keys + length;
  const Parts parts{exec, {problem.operation, "sort"}, reinterpret_cast<int*>(spare + length)};

  for_each_slab(problem, length, [&](EntrySlab slab) {
    KeySource source{{problem, slab}, Digits(problem.rows, digit_bits)};
    for (; source.pass < source.digits.passes; ++source.pass, std::swap(keys, spare)) {
      parts.run(source, slab.count, 1 << source.digits.bits, keys);
      source.keys = keys;
    }
    repacking.run(executor_of(exec), workspace.data(), [&](const Segments& part) {
      SegmentPass pass{slab, source.keys, blocks, 0, false};
      const auto blocks_on = [&](int level) { return slab.count >> (fan_in_bits * level); };
      for (; blocks_on(pass.levels + 1) > 1; ++pass.levels)
        launch<Backend>(exec, {problem.operation, "blocks"}, Sums(part, pass));
      pass.adds_to_table = true;
      launch<Backend>(exec, {problem.operation, "sorted"}, Sums(part, pass));
    });
  });
}

template <class Backend, class T, class Space>
void schedule(const Space& exec, const Scattering& problem) {
  if constexpr (Backend::subgroup_width > 1) {
    using Few = ScatterFew<Backend, T, Backend::template Tuning<T>::scatter_few>;
    if (Few::holds(problem) && take_schedule("few"))
      return launch<Backend>(exec, {problem.operation, "few"}, Few(problem));
    if (scatter_by_bins<Backend, T>(exec, problem)) return;
  }
  scatter_sorted<Backend, T>(exec, problem);
}

}  // namespace quern::detail
