#include "core/ops/attention/choice.hpp"

#include <algorithm>
#include <cstdint>
#include <optional>

namespace quern::detail {
namespace {

constexpr int out = attention_output;

/// How many keys the queries of a group see together, at most.
Index keys_of_group(const AttentionProblem& problem) {
  return min(problem.k.first.rows, problem.band.left + problem.band.right + problem.q.first.rows);
}

/// Into how many parts a group's keys must be split for none to need a carry. Nothing, if their
/// results would be too large.
std::optional<Index> parts_without_carry(const AttentionProblem& problem, Index carry_period) {
  const Index parts = max(divide_up(keys_of_group(problem), carry_period), 1);
  const double results = double(parts) * double(problem.groups()) * double(problem.group_rows()) *
                         double(problem.v.first.cols + 16);
  if (parts > 1 && (results > 0x1p23 || !take_schedule("split"))) return std::nullopt;
  return parts;
}

/// Splits the keys where whole groups would leave processors idle, because they are few or may be
/// unequal, and where that spares the teams a carry.
KeySharing sharing_for(const AttentionProblem& problem, const AttentionOffer& offer) {
  const AttentionTile& tile = offer.group_tile;
  const Index teams_of_group =
      divide_up(problem.group_rows(), tile.queries) * divide_up(problem.v.first.cols, tile.dim);
  const Index room = Index{offer.processors} * tile.resident_teams / teams_of_group;
  const Index groups = problem.groups();
  const Index tiles = divide_up(keys_of_group(problem), tile.keys);
  const Index least_parts = parts_without_carry(problem, offer.carry_period).value_or(1);
  const Index waves = least_parts > 1 ? divide_up(groups * least_parts, max(room, 1)) : 1;
  const KeySharing stretches{
      .stretches = clamp_to(max(min(waves * max(room, 1), groups * tiles), 2), 1 << 20)};
  const Index tiles_of_part = max(divide_up(tiles, max(max(room / groups, least_parts), 1)), 1);
  const KeySharing parts{.parts = clamp_to(max(divide_up(tiles, tiles_of_part), 2), 1 << 20)};

  // Every team reads every length to find its stretch.
  const bool may_be_unequal = problem.kv_lengths && problem.sequences > 1 && tiles > 16 &&
                              problem.sequences <= 4096 && problem.q.first.rows <= few_queries;
  const bool ends_in_a_thin_wave = groups > room && groups < 4 * room && tiles > 32;
  const bool are_few = 2 * groups <= room && tiles > 4;
  const bool would_idle = room > 1 && (may_be_unequal || ends_in_a_thin_wave || are_few);
  if (!take_schedule("split", would_idle || least_parts > 1)) return {};
  // Parts are quicker to find and to merge, and stretches occupy every processor to the end.
  const bool is_long = groups * tiles > 32 * room;
  return may_be_unequal || is_long || 2 * groups > room ? stretches : parts;
}

AttentionChoice by_groups(const AttentionProblem& problem, const AttentionOffer& offer) {
  const KeySharing sharing = sharing_for(problem, offer);
  const Label label{problem.operation(), sharing.is_split() ? "split" : "groups"};
  return {AttentionSchedule::groups, label, {}, sharing};
}

/// Into how many parts to split the keys of blocks of `queries` that are too few to fill the `room`
/// for teams. Time is counted in keys.
int parts_for_blocks(const AttentionProblem& problem, Index queries, Index room) {
  const Index blocks =
      divide_up(max(problem.mean_queries(), 1), queries) * problem.sequences * problem.heads;
  if (blocks >= room) return 1;
  const Index keys = min(problem.mean_keys(), problem.band.left + problem.band.right + queries);
  const Index overhead = size_of(problem.type) == 2 ? 256 : 64;  // of a block, or of a launch
  const Index part_bytes = problem.batches() * problem.heads * problem.q.first.rows *
                           (problem.v.first.cols + 2) * size_of(real_type_of(problem.type));
  const Index most =
      min(min(divide_up(keys, 128), 1024), workspace_limit() / 2 / max(part_bytes, 1));
  Index best = 1;
  Index least = (keys + overhead) / 8 * 7;
  for (Index waves = 1; waves <= 3; ++waves) {
    const Index parts = min(waves * room / blocks, most);
    if (parts < 2) continue;
    const Index time = waves * (divide_up(keys, parts * 128) * 128 + 2 * overhead) + overhead;
    if (time < least) best = parts;
    least = min(least, time);
  }
  return static_cast<int>(best);
}

/// `choice`, but as the schedule `name` with its keys split, if that is quicker.
AttentionChoice perhaps_split(AttentionChoice choice, std::string_view name, int parts) {
  if (!take_schedule(name, parts > 1)) return choice;
  choice.label.schedule = name;
  choice.sharing.parts = max(parts, 2);
  return choice;
}

}  // namespace

AttentionChoice choose(const AttentionProblem& problem, const AttentionOffer& offer) {
  if (problem.pages) return by_groups(problem, offer);
  const Index queries = problem.mean_queries();
  const Index keys = problem.mean_keys();
  std::array<bool, 4> are_loose{};
  for (int tensor = 0; tensor <= out; ++tensor) {
    are_loose[tensor] = !stack_of(problem, tensor).has_packed_rows();
  }
  // Rows that are contiguous but misaligned are slow to stage; those that are strided are far
  // worse.
  const bool is_strided = problem.k.first.col_stride > 1 || problem.v.first.col_stride > 1;
  const double scores = double(problem.sequences * problem.heads) * double(queries) * double(keys);
  const bool is_worth_repacking =
      offer.gains_from_packs && (is_strided ? scores >= 0x1p14 : scores >= 0x1p18 && queries >= 64);

  const std::string_view operation = problem.operation();
  AttentionChoice choice{AttentionSchedule::tiles, {operation, "tiles"}};
  const bool are_packed = !are_loose[0] && !are_loose[1] && !are_loose[2];
  // The 16-bit tiles of the narrowest heads have so few queries that they win sooner.
  const bool fills_tiles =
      size_of(problem.type) == 2 && problem.widest_dim() <= 32 && !problem.q_offsets;
  const Index short_blocks = problem.widest_dim() > offer.short_tile.dim ? 1
                             : problem.widest_dim() > 64                 ? 2
                             : fills_tiles                               ? 3
                                                                         : 4;
  const bool are_short = queries <= short_blocks * offer.short_tile.queries && keys <= 128 &&
                         problem.widest_dim() <= 128;
  // Many short sequences have simpler kernels, unless heads share their keys.
  const bool are_few = queries <= few_queries && (keys > 128 || problem.heads_per_key_head > 1);
  if (!problem.q_offsets && (take_schedule("groups", are_few) || take_schedule("split", false))) {
    choice = by_groups(problem, offer);
  } else if (const auto tier = offer.plan_tier == nullptr
                                   ? std::nullopt
                                   : offer.plan_tier(problem, are_packed || is_worth_repacking)) {
    choice = perhaps_split({AttentionSchedule::tier, {operation, tier->schedule}, are_loose},
                           tier->split_schedule,
                           parts_for_blocks(problem, tier->queries, offer.processors));
  } else if (take_schedule("short_tiles", are_short)) {
    choice = {AttentionSchedule::short_tiles, {operation, "short_tiles"}};
  } else {
    const AttentionTile& tile = offer.long_tile;
    const Index room = Index{offer.processors} * tile.resident_teams;
    choice = perhaps_split(choice, "split_tiles", parts_for_blocks(problem, tile.queries, room));
  }
  if (is_worth_repacking) choice.repacks = are_loose;
  if (take_schedule("repack", false)) choice.repacks.fill(true);
  // Every kernel can store any strides. A copy would write the rows that no packed sequence has.
  const bool has_rows = problem.out.first.col_stride <= 1 && !take_schedule("repack", false);
  if (has_rows || problem.q_offsets) choice.repacks[out] = false;
  return choice;
}

const AttentionTile* tile_for(std::span<const AttentionTile> table, const AttentionProblem& problem,
                              Index scratch, Index rows) {
  const AttentionTile* sliced = nullptr;
  for (const AttentionTile& tile : table) {
    if (tile.scratch_bytes(size_of(problem.type)) > scratch) continue;
    if (tile.queries < rows && tile.queries <= few_queries) continue;
    if (problem.widest_dim() <= tile.dim) return &tile;
    if (tile.sliced && (sliced == nullptr || tile.dim > sliced->dim)) sliced = &tile;
  }
  return sliced;
}

bool needs_general_groups(const AttentionProblem& problem, Index carry_period) {
  const Index width = pack_bytes / size_of(problem.type);
  const auto is_packed = [&](const Heads<const void>& tensor) {
    const Matrix<const void>& rows = tensor.first;
    return rows.col_stride == 1 && reinterpret_cast<std::uintptr_t>(rows.data) % pack_bytes == 0 &&
           (rows.cols | rows.row_stride | tensor.head_stride | tensor.batch_stride) % width == 0;
  };
  const double most = max(double(problem.k.first.rows) / 16 + 2, double(problem.group_rows())) *
                      double(problem.groups());
  return !problem.is_small() || most >= 0x1p30 || problem.is_general() ||
         !parts_without_carry(problem, carry_period) || !is_packed(problem.q) ||
         !is_packed(problem.k) || !is_packed(problem.v);
}

}  // namespace quern::detail
