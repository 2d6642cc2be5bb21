#pragma once

#include <quern/detail/execution.hpp>

#include "core/ops/matmul/kernels/add_parts.hpp"
#include "core/ops/matmul/kernels/direct.hpp"
#include "core/ops/matmul/kernels/elements.hpp"
#include "core/ops/matmul/kernels/shallow.hpp"
#include "core/ops/matmul/kernels/tiled.hpp"
#include "core/ops/matmul/kernels/vector.hpp"
#include "core/ops/matmul/kernels/vector_across.hpp"
#include "core/ops/matmul/launches.hpp"
#include "core/runtime/dispatch.hpp"
#include "core/runtime/launch.hpp"
#include "core/runtime/tier.hpp"

namespace quern::detail {

template <class Backend, class T>
concept HasMatmulTier = TierOf<Backend>::template multiplies<T>;

template <class Backend, class T, MatmulTile Tile, class Space>
void launch_tiles(const Space& exec, const Label& label, const MatmulProblem& problem) {
  with_order<Backend>(problem.a, [&]<Contiguous AOrder>() {
    with_order<Backend>(problem.b, [&]<Contiguous BOrder>() {
      launch<Backend>(exec, label, TiledMatmul<Backend, T, Tile, AOrder, BOrder>(problem));
    });
  });
}

template <class Tiles>
constexpr MatmulTile wide_rows_of() {
  if constexpr (requires { Tiles::wide_rows; })
    return Tiles::wide_rows;
  else
    return Tiles::few_rows;
}

template <class Tiles>
constexpr MatmulTile narrow_tiles_of() {
  if constexpr (requires { Tiles::narrow_tiles; })
    return Tiles::narrow_tiles;
  else
    return Tiles::small_tiles;
}

template <class Backend, class T, MatmulTile Tile, MatmulTile Wide = Tile, class Space>
void launch_few_rows(const Space& exec, const Label& label, const MatmulChoice& choice,
                     const MatmulProblem& problem) {
  with_order<Backend>(problem.a, [&]<Contiguous AOrder>() {
    with_order<Backend>(problem.b, [&]<Contiguous BOrder>() {
      constexpr MatmulTile widest = BOrder == Contiguous::outer ? Wide : Tile;
      if constexpr (!Backend::staging_transposes) {
        if (choice.shifts)
          return launch<Backend>(
              exec, label, TiledMatmul<Backend, T, shifting(widest), AOrder, BOrder>(problem));
      }
      if (choice.is_wide)
        return launch<Backend>(exec, label,
                               TiledMatmul<Backend, T, widest, AOrder, BOrder>(problem));
      launch<Backend>(exec, label, TiledMatmul<Backend, T, Tile, AOrder, BOrder>(problem));
    });
  });
}

template <class Tiles>
concept HasDirectTiles = Tiles::goes_direct;

template <class Backend, class T, class Space>
void launch_products(const Space& exec, const Label& label, const MatmulChoice& choice,
                     const MatmulProblem& problem) {
  using Tiles = typename Backend::template Tuning<T>::Matmul;
  switch (choice.schedule) {
    case MatmulSchedule::elements:
      if (choice.is_wide)
        return launch<Backend>(
            exec, label, ElementMatmul<Backend, T, Tiles::elements, by_size<T>(8, 8, 4)>(problem));
      return launch<Backend>(exec, label, ElementMatmul<Backend, T, Tiles::elements, 1>(problem));
    case MatmulSchedule::direct:
      if constexpr (HasDirectTiles<Tiles>) {
        with_entry(Tiles::direct, &Tiles::direct[choice.tile], [&]<std::size_t Entry>() {
          launch<Backend>(exec, label,
                          DirectMatmul<Backend, T, Tiles::direct[Entry]>(
                              problem, choice.layers, Backend::processors(exec)));
        });
      }
      return;
    case MatmulSchedule::shallow:
      return launch<Backend>(exec, label, ShallowMatmul<Backend, T, Tiles::shallow>(problem));
    case MatmulSchedule::vector:
      if (!choice.is_wide)
        return launch<Backend>(exec, label, VectorMatmul<Backend, T, Tiles::short_vector>(problem));
      return launch<Backend>(exec, label, VectorMatmul<Backend, T, Tiles::vector>(problem));
    case MatmulSchedule::vector_across:
      if (problem.c.rows == 1)
        return launch<Backend>(
            exec, label,
            VectorAcrossMatmul<Backend, T, Tiles::vector_across, 1>(problem, choice.lanes));
      return launch<Backend>(
          exec, label,
          VectorAcrossMatmul<Backend, T, Tiles::vectors_across, thinnest_product>(problem,
                                                                                  choice.lanes));
    case MatmulSchedule::few_rows:
      if constexpr (requires { Tiles::fewest_rows; }) {
        if (problem.c.rows <= Tiles::fewest_rows.rows) {
          return launch_few_rows<Backend, T, Tiles::fewest_rows>(exec, label, choice, problem);
        }
      }
      return launch_few_rows<Backend, T, Tiles::few_rows, wide_rows_of<Tiles>()>(exec, label,
                                                                                 choice, problem);
    case MatmulSchedule::small_matrices:
      return launch_tiles<Backend, T, Tiles::small_matrices>(exec, label, problem);
    case MatmulSchedule::narrow_tiles:
      return launch_tiles<Backend, T, narrow_tiles_of<Tiles>()>(exec, label, problem);
    case MatmulSchedule::small_tiles:
      return launch_tiles<Backend, T, Tiles::small_tiles>(exec, label, problem);
    case MatmulSchedule::tiles:
      if constexpr (requires { Tiles::tf32_tiles; }) {
        if (problem.precision == Precision::tf32) {
          return launch_tiles<Backend, T, Tiles::tf32_tiles>(exec, label, problem);
        }
      }
      return launch_tiles<Backend, T, Tiles::tiles>(exec, label, problem);
    case MatmulSchedule::tier:
      if constexpr (HasMatmulTier<Backend, T>) {
        TierOf<Backend>::template enqueue<T>(exec, label, choice, problem);
      }
  }
}

template <class Backend, class T, class Space>
class MatmulKernelsOf final : public MatmulKernels {
 public:
  explicit MatmulKernelsOf(const Space& exec) : exec_(exec) {}

  void multiply(const Label& label, const MatmulChoice& choice,
                const MatmulProblem& problem) const override {
    launch_products<Backend, T>(exec_, label, choice, problem);
  }

  void add_parts(const Label& label, const MatmulProblem& problem,
                 const MatmulProblem& partial) const override {
    constexpr LineTile tile = Backend::template Tuning<T>::Matmul::elements;
    launch<Backend>(exec_, label,
                    AddParts<Backend, T, tile>(problem, partial, Backend::processors(exec_)));
  }

 private:
  const Space& exec_;
};

template <class Backend, class T, class Space>
void schedule(const Space& exec, const MatmulProblem& problem) {
  using Tiles = typename Backend::template Tuning<T>::Matmul;
  MatmulOffer offer{.processors = Backend::processors(exec),
                    .subgroup_width = Backend::subgroup_width,
                    .gains_from_packs = !Backend::staging_transposes,
                    .shallow = Tiles::shallow,
                    .vector = Tiles::vector,
                    .vector_across = Tiles::vector_across,
                    .few_rows = Tiles::few_rows,
                    .wide_rows = wide_rows_of<Tiles>(),
                    .small_matrices = Tiles::small_matrices,
                    .narrow_tiles = narrow_tiles_of<Tiles>(),
                    .small_tiles = Tiles::small_tiles,
                    .tiles = Tiles::tiles};
  if constexpr (HasMatmulTier<Backend, T>) {
    if (TierOf<Backend>::runs_on(exec)) {
      offer.plan_tier = TierOf<Backend>::plan_matmul;
      offer.clusters = Backend::resident_clusters(exec);
    }
  }
  if constexpr (HasDirectTiles<Tiles>) offer.direct = Tiles::direct;
  launch_matmul(executor_of(exec), Backend::allocator_of(exec), offer,
                MatmulKernelsOf<Backend, T, Space>(exec), problem);
}

}  // namespace quern::detail
