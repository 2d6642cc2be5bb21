// Which schedules there must be, and what those of the softmaxes and norms must hold.
#pragma once

#include <array>
#include <cstddef>
#include <limits>
#include <string_view>
#include <vector>

#include "tests/harness/layout.hpp"
#include "tests/harness/space.hpp"

namespace quern::test {

inline constexpr std::array<std::string_view, 11> row_schedules = {
    "spans",   "registers",     "scratch",         "cluster",         "online",           "split",
    "strided", "strided_split", "strided_scratch", "strided_cluster", "strided_registers"};

/// `repack` stands for `tiles` between copies of the tensors.
inline constexpr std::array<std::string_view, 23> matmul_schedules = {"elements",
                                                                      "shallow",
                                                                      "direct",
                                                                      "vector",
                                                                      "vector_across",
                                                                      "few_rows",
                                                                      "small_matrices",
                                                                      "narrow_tiles",
                                                                      "small_tiles",
                                                                      "tiles",
                                                                      "pairs",
                                                                      "split",
                                                                      "repack",
                                                                      "warpgroups",
                                                                      "square_warpgroups",
                                                                      "medium_warpgroups",
                                                                      "small_warpgroups",
                                                                      "narrow_warpgroups",
                                                                      "short_warpgroups",
                                                                      "smallest_warpgroups",
                                                                      "shallow_warpgroups",
                                                                      "float_warpgroups",
                                                                      "small_float_warpgroups"};
inline constexpr std::array<std::string_view, 7> attention_schedules = {
    "tiles", "short_tiles", "pairs", "repack", "warpgroups", "groups", "split"};
/// These have the kernels of two of those, and so are spared the sweeps.
inline constexpr std::array<std::string_view, 2> split_block_schedules = {"split_tiles",
                                                                          "split_warpgroups"};
inline constexpr std::array<std::string_view, 2> paged_schedules = {"groups", "split"};

/// Without the slash and the digit that may pick one of its variants.
inline std::string_view stem_of(std::string_view schedule) {
  return schedule.substr(0, schedule.find('/'));
}

inline bool needs_hopper(std::string_view schedule) {
  return stem_of(schedule).ends_with("warpgroups");
}

/// Whether `direct` has floats, which it multiplies as doubles.
bool has_fast_doubles();

inline bool holds_type(std::string_view schedule, ElementType type) {
  if (schedule == "pairs") return type == ElementType::bfloat16;
  if (schedule == "direct") return type != ElementType::float32 || has_fast_doubles();
  if (schedule.ends_with("float_warpgroups")) return type == ElementType::float32;
  return !needs_hopper(schedule) || size_of(type) == 2;
}

/// Whether the space under test has CUDA's or HIP's back end, real or emulated.
bool runs_gpu_kernels();

inline bool is_emulated() { return runs_gpu_kernels() && !on_gpu(); }

/// Whether it has the host's SIMD kernels, which move misaligned data as they do aligned.
bool runs_simd_kernels();

/// Whether it has neither, and so the portable kernels with teams of one thread.
inline bool runs_lone_threads() { return !runs_gpu_kernels() && !runs_simd_kernels(); }

/// Whether the SIMD kernels choose `pairs` over `tiles` for large problems of this type.
bool prefers_pairs(ElementType type);

/// Makes them take `target`. Returns false, and does nothing, if the processor lacks that or has
/// none better.
bool use_lesser_simd_target(std::string_view target);

/// Whether the space under test must have a schedule. The library is not asked, so that a schedule
/// which goes missing fails its tests.
bool has_schedule(std::string_view schedule);

/// Only the SIMD kernels take packed sequences in groups.
inline bool has_schedule(std::string_view operation, std::string_view schedule) {
  const bool is_grouped = schedule == "groups" || schedule == "split";
  return has_schedule(schedule) &&
         (operation != "attention_varlen" || !is_grouped || runs_simd_kernels());
}

/// How many kernels a call runs besides its copies, by its schedule or its label.
inline std::size_t kernels_of(std::string_view schedule) {
  return schedule.find("split") != std::string_view::npos ? 2 : 1;
}

/// Whether it holds whole strips of rows that lie side by side. Most tests give it aligned packs of
/// rows and only the common options, as the kernels for those would otherwise hardly run.
inline bool holds_strips(std::string_view schedule) {
  return schedule == "strided_scratch" || schedule == "strided_cluster" ||
         schedule == "strided_registers";
}

inline bool holds_any_strides(std::string_view schedule) {
  return schedule != "spans" && schedule != "scratch" && schedule != "cluster" &&
         !holds_strips(schedule);
}

/// On every back end that has the schedule.
inline Index longest_row_held_by(std::string_view schedule, ElementType type) {
  if (schedule == "spans") return size_of(type) == 8 ? 32 : 512 / size_of(type);
  if (schedule == "strided_registers") return 128;
  if (schedule == "strided_scratch") return 256;
  if (schedule == "strided_cluster") return 1024;
  if (schedule == "registers") return 4096;
  if (schedule == "scratch") return (32 << 10) / size_of(type);
  if (schedule == "cluster") return (256 << 10) / size_of(type);
  return std::numeric_limits<Index>::max();
}

/// Layouts that the schedule holds if `x` and `y` share one. It is meant for the first.
inline std::vector<Layout> layouts_held_by(std::string_view schedule) {
  if (holds_strips(schedule)) return {padded_left, left};
  if (schedule.starts_with("strided")) return {padded_left, left, shifted_columns, right};
  if (schedule == "spans") return {right, shifted_dense};
  if (schedule == "scratch" || schedule == "cluster") return {padded, right, shifted, upside_down};
  return {padded, right, shifted, left};
}

}  // namespace quern::test
