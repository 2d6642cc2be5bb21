#include "core/ops/matmul/direct_plan.hpp"

#include <cmath>
#include <cstdint>

#include "core/ops/matmul/sizes.hpp"
#include "core/runtime/schedule.hpp"
#include "core/tile/sectors.hpp"

namespace quern::detail {
namespace {

// A model of time in microseconds, fitted to random products on an H200.

constexpr int atom_area = 16 * 16;
constexpr int step_bytes = 4 * pack_bytes;

// What one subgroup's work takes of a processor that is kept busy.
constexpr double busy_per_subgroup = 0.085;
constexpr double busy_per_output_atom = 0.017;
constexpr double busy_per_product_atom = 0.0032;  ///< of doubles, 8 deep
constexpr double busy_per_pack_load = 0.0062;
constexpr double busy_per_piece_load = 0.0031;
constexpr double busy_per_load_across = 0.0023;  ///< where neighbouring rows are adjacent

// What it takes from its beginning to its end.
constexpr double latency_of_launch = 1.44;
constexpr double latency_per_turn = 0.58;
constexpr double latency_per_load = 0.0137;
constexpr double latency_per_output_atom = 0.22;

constexpr double per_byte = 0.273e-6;
constexpr double per_partial_sector = 25e-6;
constexpr double adding_parts = 2.2;
constexpr double adding_per_byte = 1.1e-6;

/// A lane's loads of one operand in one step.
struct Loads {
  Loads(const Matrix<const void>& operand, int size, int tile_rows) {
    const auto bits = reinterpret_cast<std::uintptr_t>(operand.data) | pack_bytes |
                      static_cast<std::uintptr_t>(operand.row_stride * size);
    const bool is_contiguous = operand.col_stride == 1 && operand.cols * size >= step_bytes;
    const auto bytes = is_contiguous ? static_cast<int>(bits & -bits) : size;
    const double fill = max(double(min(operand.rows, tile_rows)) / tile_rows, 0.3);
    count = tile_rows / 8.0 * pack_bytes / bytes;
    busy = count * (!is_contiguous        ? busy_per_load_across
                    : bytes == pack_bytes ? fill * busy_per_pack_load
                                          : fill * busy_per_piece_load);
  }

  double count;
  double busy;
};

/// The times of one tile.
class DirectModel : ProductSizes {
 public:
  DirectModel(const MatmulProblem& problem, const DirectTile& tile, int processors)
      : ProductSizes(problem),
        tile_(tile),
        processors_(processors),
        left_(problem.a, size, tile.rows),
        right_(problem.b, size, tile.cols),
        memory_(bytes() * per_byte + partial_sectors(problem.c) * per_partial_sector) {}

  /// Layers come before parts, but a few tiles spread over more processors in parts.
  template <class Consider>
  void for_each_sharing(const Consider& consider) const {
    const Index turns = divide_up(steps(), tile_.steps);
    const double enough = 2.0 * resident() * processors_ / double(teams(tile_.rows, tile_.cols));
    for (Index sharers = 1;; sharers *= 2) {
      const auto most = static_cast<int>(min(sharers, tile_.subgroups));
      for (const int layers : {most, max(most / 4, 1)}) {
        const Index parts = max(min(sharers / layers, divide_up(steps(), 8)), 1);
        consider(layers, parts, time_of(layers, parts));
      }
      if (double(sharers) > enough || sharers >= turns) return;
    }
  }

 private:
  Index steps() const { return divide_up(depth * size, step_bytes); }
  int resident() const { return tile_.subgroups * tile_.resident_teams; }  ///< subgroups

  double time_of(int layers, Index parts) const {
    const double atoms = double(tile_.rows * tile_.cols) / atom_area;
    const double multiplying = size == 2 ? 0 : atoms * 8 / size * busy_per_product_atom;
    const Index own_steps = divide_up(steps(), parts);
    const auto turns = double(divide_up(own_steps, Index{tile_.steps} * layers));
    const auto load = double(divide_up(teams(tile_.rows, tile_.cols) * parts, processors_));

    const double busy = load * (double(own_steps) * (left_.busy + right_.busy + multiplying) +
                                layers * busy_per_subgroup + atoms * busy_per_output_atom);
    const double chain = turns * (latency_per_turn * max(load * layers / resident(), 1) +
                                  latency_per_load * (left_.count + right_.count) * tile_.steps);
    const double sums = double(parts) * outputs() * max(size, 4);
    return latency_of_launch + atoms * latency_per_output_atom + std::hypot(busy, chain, memory_) +
           (parts > 1 ? adding_parts + sums * adding_per_byte : 0);
  }

  double bytes() const {
    return (double(rows + cols) * double(batches) * double(depth) + outputs()) * size;
  }

  /// Four lanes store eight elements together. The pieces of short rows soon meet in the cache.
  double partial_sectors(const Matrix<void>& c) const {
    const auto bits = reinterpret_cast<std::uintptr_t>(c.data) | c.row_stride * size;
    if (c.col_stride != 1) return rows * size <= sector_bytes ? 0 : outputs() / 8;
    if (cols <= 128) return 0;
    return bits % sector_bytes != 0 ? outputs() / 8 : size == 2 ? outputs() / 16 : 0;
  }

  const DirectTile& tile_;
  int processors_;
  Loads left_;
  Loads right_;
  double memory_;
};

}  // namespace

MatmulChoice plan_direct(const MatmulProblem& problem, const MatmulOffer& offer) {
  MatmulChoice best{.schedule = MatmulSchedule::direct, .microseconds = infinity<double>};
  const auto consider = [&](int tile, const MatmulProblem& product, bool transposes) {
    const DirectModel model(product, offer.direct[tile], offer.processors);
    model.for_each_sharing([&](int layers, Index parts, double time) {
      if (time >= best.microseconds) return;
      best.parts = parts;
      best.transposes = transposes;
      best.tile = tile;
      best.layers = layers;
      best.microseconds = time;
    });
  };
  for (int tile = 0; tile < std::ssize(offer.direct); ++tile) {
    if (forced_variant() > 0 && forced_variant() != tile + 1) continue;
    consider(tile, problem, false);
    const bool is_oblong = offer.direct[tile].rows < offer.direct[tile].cols;
    if (is_oblong && problem.c.cols < problem.c.rows) consider(tile, problem.transposed(), true);
  }
  return best;
}

}  // namespace quern::detail
