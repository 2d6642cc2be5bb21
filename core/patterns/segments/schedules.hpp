// The launches that gather and scatter.
#pragma once

#include <algorithm>
#include <utility>

#include "core/patterns/segments/kernels/gather.hpp"
#include "core/patterns/segments/kernels/sort.hpp"
#include "core/patterns/segments/kernels/sums.hpp"
#include "core/runtime/launch.hpp"
#include "core/runtime/workspace.hpp"

namespace quern::detail {

template <class Backend, class T, class Space>
void schedule(const Space& exec, const Gathering& problem) {
  using Tuning = typename Backend::template Tuning<T>;
  constexpr int width = pack_width<T>;
  const ListLines lines = problem.lines();
  const auto keeps_alignment = [](const Axis<3>& axis) { return axis.strides[2] % width == 0; };
  const bool is_aligned = misalignment<width>(static_cast<T*>(problem.list)) == 0 &&
                          std::ranges::all_of(lines.starts.axes, keeps_alignment);
  if (lines.along.strides[1] == 0 && lines.along.strides[2] == 1 &&
      take_schedule("packed", is_aligned || lines.along.extent >= 4 * width)) {
    using Kernel = GatherRows<Backend, T, width, Tuning::gather_packs>;
    return launch<Backend>(exec, {problem.operation, "packed"},
                           Kernel(problem, lines, is_aligned ? 0 : width - 1));
  }
  launch<Backend>(exec, {problem.operation, "scalar"},
                  GatherRows<Backend, T, 1, Tuning::gather_elements>(problem, lines, 0));
}

/// Returns the one of the two buffers that then holds the slab's keys.
template <class Backend, class Space>
const Key* sort_slab(const Space& exec, const Segments& problem, EntrySlab slab, Key* keys,
                     Key* spare, int* counts) {
  constexpr LineTile tile = Backend::template Tuning<float>::sort;
  const Index teams =
      min(divide_up(slab.count, max(tile.threads * tile.packs, 2048)), Backend::processors(exec));
  SortPass pass{slab, Digits(problem.rows, digit_bits), static_cast<int>(teams), counts};
  for (; pass.number < pass.digits.passes; ++pass.number, std::swap(keys, spare)) {
    for (Key* const to : {static_cast<Key*>(nullptr), keys}) {
      if (to == nullptr && teams == 1) continue;
      pass.to = to;
      launch<Backend>(exec, {problem.operation, "sort"}, RadixPass<Backend, tile>(problem, pass));
    }
    pass.from = keys;
  }
  return pass.from;
}

template <class Backend, class T, class Space>
void schedule(const Space& exec, const Scattering& problem) {
  using Sums = SegmentSums<Backend, T, Backend::template Tuning<T>::scatter>;
  const Index entries = problem.entries.count;
  if (Backend::subgroup_width > 1 && entries <= few_entries && take_schedule("few")) {
    return launch<Backend>(exec, {problem.operation, "few"},
                           Sums(problem, {{0, static_cast<int>(entries)}}));
  }

  constexpr int entries_of_block = (1 << fan_in_bits) - 1;  // over all levels
  const Index block_bytes = Sums::bytes_of_block(problem);
  const int length =
      slab_length(problem, 2 * Index{sizeof(Key)} + divide_up(block_bytes, entries_of_block));
  const Index blocks_bytes = length / entries_of_block * block_bytes;
  const Index counts = Index{Backend::processors(exec)} << digit_bits;
  const Workspace workspace = workspace_of<Backend>(
      exec, blocks_bytes + 2 * Index{sizeof(Key)} * length + counts * Index{sizeof(int)});
  Key* const keys = static_cast<Key*>(workspace.data()) + blocks_bytes / Index{sizeof(Key)};

  for_each_slab(problem, length, [&](EntrySlab slab) {
    SegmentPass pass{slab,
                     sort_slab<Backend>(exec, problem, slab, keys, keys + length,
                                        reinterpret_cast<int*>(keys + 2 * Index{length})),
                     workspace.data(), 0, false};
    const auto blocks_on = [&](int level) { return slab.count >> (fan_in_bits * level); };
    for (; blocks_on(pass.levels + 1) > 1; ++pass.levels)
      launch<Backend>(exec, {problem.operation, "blocks"}, Sums(problem, pass));
    pass.adds_to_table = true;
    launch<Backend>(exec, {problem.operation, "sorted"}, Sums(problem, pass));
  });
}

}  // namespace quern::detail
