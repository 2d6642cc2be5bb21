// Pad, Resize to the nearest element, and exchanges of channels for pixels.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/model/onnx/operator.hpp"

namespace quern::detail::model::onnx {
namespace {

/// All of them, unless some are listed.
Integers axes_of(Value x, Integers listed) {
  for (Index& axis : listed) axis = dimension(axis, x.rank());
  if (!listed.empty()) return listed;
  listed.resize(x.rank());
  std::iota(listed.begin(), listed.end(), 0);
  return listed;
}

enum class Border : std::uint8_t { constant, edge, reflect, wrap };

/// `count` elements that continue `x` after its end.
Value continuation(Value x, int dim, Index count, Border border) {
  const Index extent = x.extent(dim);
  if (count == 0) return slice(x, dim, 0, 0);
  require(extent > 0, x, " has no elements to pad with");
  if (border == Border::edge || extent == 1)
    return expand(slice(x, dim, extent - 1, 1), with_extent(x->extents, dim, count));
  Value period = x;
  if (border == Border::reflect) {
    period = slice(x, dim, extent - 2, extent - 1, -1);
    if (count >= extent) period = concat({period, slice(x, dim, 1, extent - 1)}, dim);
  }
  while (period.extent(dim) < count) period = concat({period, period}, dim);
  return slice(period, dim, 0, count);
}

Lowering pad_axes(Attributes& attributes) {
  const auto border = Border(attributes.choice("mode", {"constant", "edge", "reflect", "wrap"}));
  return [=](const Arguments& in) {
    Value x = in[0];
    const Integers axes = axes_of(x, in.integers(3));
    const Integers pads = in.integers(1);
    require(pads.size() == 2 * axes.size(), x, " needs two pads for each axis");
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const auto dim = static_cast<int>(axes[i]);
      const Index before = checked_product(pads[i], 1);
      const Index after = checked_product(pads[axes.size() + i], 1);
      const auto cropped = [&](Value whole) {
        const Index kept = whole.extent(dim) + min(before, 0) + min(after, 0);
        require(kept >= 0, "its pads cut off more than ", whole, " has");
        return slice(whole, dim, -min(before, 0), kept);
      };
      if (border == Border::constant) {
        const Value filler = in[2] && in[2].size() > 0 ? reshape(in[2], {}) : beside(x, 0);
        x = cropped(pad(x, dim, max(before, 0), max(after, 0), filler));
      } else {
        x = cropped(x);
        x = concat({flip(continuation(flip(x, dim), dim, max(before, 0), border), dim), x,
                    continuation(x, dim, max(after, 0), border)},
                   dim);
      }
    }
    return x;
  };
}

class Resize {
  enum Coordinates : std::uint8_t {
    half_pixel,
    symmetric,
    pytorch,
    align_corners,
    asymmetric,
    tensorflow
  };
  enum Rounding : std::uint8_t { prefer_floor, prefer_ceil, down, up };
  enum Policy : std::uint8_t { stretch, not_larger, not_smaller };

  static constexpr Index longest = 1 << 20;

 public:
  explicit Resize(Attributes& attributes)
      : axes_(attributes.integers("axes")),
        coordinates_(attributes.choice("coordinate_transformation_mode",
                                       {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                        "align_corners", "asymmetric", "tf_half_pixel_for_nn"})),
        rounding_(attributes.choice("nearest_mode",
                                    {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        policy_(attributes.choice("keep_aspect_ratio_policy",
                                  {"stretch", "not_larger", "not_smaller"})) {
    attributes.choice("mode", {"nearest"});
    // These are for the other modes.
    attributes.ignore({"antialias", "cubic_coeff_a", "exclude_outside", "extrapolation_value"});
  }

  Value operator()(const Arguments& in) const {
    Value x = in[0];
    const Integers axes = axes_of(x, axes_);
    const std::vector<double> sizes = in.reals(3);
    std::vector<double> scales = sizes.empty() ? in.reals(2) : sizes;
    require(scales.size() == axes.size(), x, " needs a scale or a size for each axis");
    const auto extent = [&](std::size_t i) {
      return static_cast<double>(in[0].extent(static_cast<int>(axes[i])));
    };
    for (std::size_t i = 0; i < sizes.size(); ++i) scales[i] /= max(extent(i), 1);
    if (!sizes.empty() && policy_ != stretch) {
      std::ranges::fill(scales, double{policy_ == not_larger ? std::ranges::min(scales)
                                                             : std::ranges::max(scales)});
    }
    // A scale such as 0.2 is in the file as the nearest float.
    const double error = sizes.empty() ? 1.2e-7 : 1e-14;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const double exact = snapped(scales[i] * extent(i), error);
      const double count = sizes.empty() ? std::floor(exact) : std::floor(exact + 0.5);
      if (count == extent(i) && (scales[i] == 1 || count == 0)) continue;
      require(count >= 0 && count <= longest, "it can give 0 to ", longest, " elements, not ",
              count);
      in.graph.count_work(static_cast<Index>(count) / 8);
      x = picked(x, axes[i], sources(extent(i), count, scales[i], error));
    }
    return x;
  }

 private:
  /// The whole or half number that is within a relative `error`, if there is one.
  static double snapped(double number, double error) {
    const double near = std::round(2 * number) / 2;
    return std::abs(number - near) <= error * (std::abs(number) + 0.5) ? near : number;
  }

  Integers sources(double extent, double count, double scale, double error) const {
    Integers all;
    for (double i = 0; i < count; ++i) {  // NOLINT(bugprone-float-loop-counter): it is whole
      double at = (i + 0.5) / scale - 0.5;
      if (coordinates_ == symmetric) at += extent / 2 * (1 - count / (scale * extent));
      if (coordinates_ == pytorch && count == 1) at = 0;
      if (coordinates_ == align_corners) at = count == 1 ? 0 : i * (extent - 1) / (count - 1);
      if (coordinates_ == asymmetric) at = i / scale;
      if (coordinates_ == tensorflow) at = (i + 0.5) / scale;
      at = snapped(at, error);
      const double nearest[] = {std::ceil(at - 0.5), std::floor(at + 0.5), std::floor(at),
                                std::ceil(at)};
      all.push_back(static_cast<Index>(max(0, min(nearest[rounding_], extent - 1))));
    }
    return all;
  }

  /// Where each element is repeated equally often, that is a broadcast.
  static Value picked(Value x, Index dim, const Integers& sources) {
    const Index count = std::ssize(sources);
    const Index extent = x.extent(static_cast<int>(dim));
    bool repeats = count > 0 && count % extent == 0;
    for (Index i = 0; repeats && i < count; ++i) repeats = sources[i] == i / (count / extent);
    if (!repeats)
      return move_dimension(gather(move_dimension(x, dim, 0), integers(*x->graph, sources)), 0,
                            dim);
    const Value once = unsqueeze(x, dim + 1);
    return reshape(
        expand(once, with_extent(once->extents, static_cast<int>(dim) + 1, count / extent)),
        with_extent(x->extents, static_cast<int>(dim), count));
  }

  Integers axes_;
  int coordinates_;
  int rounding_;
  int policy_;
};

/// Between `[n, c b b, h, w]` and `[n, c, h b, w b]`. `order` takes the factors of the first to
/// those of the second.
Operator shuffle_of_pixels(std::string_view name, bool to_space) {
  const auto load = [=](Attributes& attributes) -> Lowering {
    const Index b = attributes.integer("blocksize");
    const bool has_block_first = attributes.choice("mode", {"DCR", "CRD"}) == 0;
    require(b > 0 && b <= 1 << 16, b, " is no blocksize");
    const Dims order = has_block_first ? Dims{0, 3, 4, 1, 5, 2} : Dims{0, 1, 4, 2, 5, 3};
    return [=](const Arguments& in) {
      const Value x = in[0];
      require(x.rank() == 4, x, " must have 4 dimensions");
      const Index n = x.extent(0);
      const Index c = x.extent(1) / (to_space ? b * b : 1);
      const Index h = x.extent(2) / (to_space ? 1 : b);
      const Index w = x.extent(3) / (to_space ? 1 : b);
      if (!to_space) {
        const Value blocks = permute(reshape(x, {n, c, h, b, w, b}), inverse(order));
        return reshape(blocks, {n, c * b * b, h, w});
      }
      const Dims factors = has_block_first ? Dims{n, b, b, c, h, w} : Dims{n, c, b, b, h, w};
      return reshape(permute(reshape(x, factors), order),
                     {n, c, checked_product(h, b), checked_product(w, b)});
    };
  };
  return {name, "x", load};
}

}  // namespace

Operators resampling_operators() {
  return {
      {"Pad", "xe?xe", pad_axes},
      {"Resize", "x?see", [](Attributes& attributes) { return Resize(attributes); }, 1, 11},
      shuffle_of_pixels("DepthToSpace", true),
      shuffle_of_pixels("SpaceToDepth", false),
  };
}

}  // namespace quern::detail::model::onnx
