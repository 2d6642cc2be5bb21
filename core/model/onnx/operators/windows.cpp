// Convolution and pooling. Each tap of a window is a strided slice of the padded input: a pool
// combines them, and a convolution joins them into the columns of one product.
#include <algorithm>

#include "core/model/onnx/operator.hpp"
#include "core/runtime/canonical.hpp"

namespace quern::detail::model::onnx {
namespace {

constexpr Index most_taps = 1 << 16;

/// A window's way along one dimension.
struct Sweep {
  Index taps;
  Index stride;
  Index dilation;
  Index before;
  Index after;
  Index overhang;  ///< beyond the padding
  Index count;     ///< of its positions
};

using Sweeps = std::vector<Sweep>;

class Windows {
  enum Padding : std::uint8_t { as_listed, valid, same_upper, same_lower };

 public:
  explicit Windows(Attributes& attributes)
      : kernel_(attributes.integers("kernel_shape")),
        strides_(attributes.integers("strides")),
        dilations_(attributes.integers("dilations")),
        pads_(attributes.integers("pads")),
        padding_(attributes.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})),
        rounds_up_(attributes.flag("ceil_mode")) {
    for (const Integers* list : {&strides_, &dilations_, &pads_}) {
      for (const Index value : *list) {
        require(value >= (list == &pads_ ? 0 : 1) && value <= most_elements, value,
                " is no stride, dilation or padding");
      }
    }
  }

  Sweeps over(Value x) const { return over(x, kernel_); }

  Sweeps over(Value x, const Dims& kernel) const {
    const std::size_t rank = kernel.size();
    const auto fits = [&](const Integers& list, std::size_t count) {
      return list.empty() || list.size() == count;
    };
    require(x.rank() == kernel.size() + 2 && fits(strides_, rank) && fits(dilations_, rank) &&
                fits(pads_, 2 * rank),
            x, " does not go with the window ", kernel, " and its attributes");
    require(count_of(kernel) > 0 && count_of(kernel) <= most_taps, "the window ", kernel,
            " must have 1 to ", most_taps, " elements");
    Sweeps sweeps;
    for (int dim = 0; dim < kernel.size(); ++dim)
      sweeps.push_back(along(dim, x.extent(dim + 2), kernel));
    return sweeps;
  }

 private:
  Sweep along(int dim, Index extent, const Dims& kernel) const {
    const auto entry = [](const Integers& list, int i, Index otherwise) {
      return list.empty() ? otherwise : list[i];
    };
    Sweep sweep{kernel[dim], entry(strides_, dim, 1), entry(dilations_, dim, 1), 0, 0, 0, 0};
    const Index reach = checked_product(sweep.taps - 1, sweep.dilation) + 1;
    if (padding_ == as_listed) {
      sweep.before = entry(pads_, dim, 0);
      sweep.after = entry(pads_, kernel.size() + dim, 0);
    } else if (padding_ != valid) {
      const Index total =
          max((divide_up(extent, sweep.stride) - 1) * sweep.stride + reach - extent, 0);
      sweep.before = (total + (padding_ == same_lower ? 1 : 0)) / 2;
      sweep.after = total - sweep.before;
    }
    const Index room = sweep.before + extent + sweep.after - reach;
    const bool rounds_up = rounds_up_ && padding_ == as_listed;
    require(room > (rounds_up ? -sweep.stride : -1), "the window ", kernel,
            " is larger than the input");
    sweep.count = (rounds_up ? divide_up(room, sweep.stride) : room / sweep.stride) + 1;
    if (rounds_up && (sweep.count - 1) * sweep.stride >= sweep.before + extent) --sweep.count;
    sweep.overhang = max((sweep.count - 1) * sweep.stride - room, 0);
    return sweep;
  }

  Dims kernel_;
  Integers strides_;
  Integers dilations_;
  Integers pads_;
  int padding_;
  bool rounds_up_;
};

/// In row-major order of the window.
Values taps_of(Value x, const Sweeps& sweeps, double padding, double overhang) {
  for (int dim = 2; const Sweep& sweep : sweeps) {
    x = pad(x, dim, sweep.before, sweep.after, beside(x, padding));
    x = pad(x, dim++, 0, sweep.overhang, beside(x, overhang));
  }
  Values taps{x};
  for (int dim = 2; const Sweep& sweep : sweeps) {
    for (const Value part : std::exchange(taps, {})) {
      for (Index tap = 0; tap < sweep.taps; ++tap)
        taps.push_back(slice(part, dim, tap * sweep.dilation, sweep.count, sweep.stride));
    }
    ++dim;
  }
  return taps;
}

Lowering convolution(Attributes& attributes) {
  const Index groups = attributes.integer("group", 1);
  return [=, windows = Windows(attributes)](const Arguments& in) {
    const Value x = in[0];
    const Value w = in[1];
    require(x.rank() >= 3 && w.rank() == x.rank() && groups > 0 && w.extent(0) % groups == 0 &&
                checked_product(w.extent(1), groups) == x.extent(1) &&
                (!in[2] || in[2]->extents == Dims{w.extent(0)}),
            "cannot convolve ", x, " with ", w, " in ", groups, " groups");
    Values taps = taps_of(x, windows.over(x, trailing(w->extents, 2)), 0, 0);
    const Dims places = without(taps[0]->extents, 1);
    for (Value& tap : taps) tap = unsqueeze(move_dimension(tap, 1, 0), 1);
    // Columns that would be large go in turns, of a 3 by 3 window's worth.
    const Index all = std::ssize(taps);
    const Index turn = taps[0].size() > (1 << 24) / all ? 9 : all;
    const Value weights = reshape(w, {groups, w.extent(0) / groups, w.extent(1), all});
    Value y;
    for (Index first = 0; first < all; first += turn) {
      const Values some(taps.begin() + first, taps.begin() + min(first + turn, all));
      const Index depth = w.extent(1) * std::ssize(some);
      const Value product = matmul(
          reshape(slice(weights, 3, first, std::ssize(some)), {groups, weights.extent(1), depth}),
          reshape(concat(some, 1), {groups, depth, count_of(places)}));
      y = y ? product + y : product;
    }
    if (in[2]) y = y + reshape(in[2], {groups, w.extent(0) / groups, 1});
    return move_dimension(reshape(y, concatenated({w.extent(0)}, places)), 0, 1);
  };
}

Lowering average_pool(Attributes& attributes) {
  const bool counts_padding = attributes.flag("count_include_pad");
  return [=, windows = Windows(attributes)](const Arguments& in) {
    const Value x = widened(in[0]);
    const Sweeps sweeps = windows.over(x);
    const Value ones = expand(beside(x, 1), concatenated({1, 1}, trailing(x->extents, 2)));
    // PyTorch never counts what overhangs the padding. For dilated windows, which it lacks, ONNX
    // does.
    const bool is_dilated =
        std::ranges::any_of(sweeps, [](const Sweep& s) { return s.dilation > 1; });
    const double padding = counts_padding ? 1 : 0;
    const Value counts =
        combined(Op::add, taps_of(ones, sweeps, padding, is_dilated ? padding : 0));
    return cast(combined(Op::add, taps_of(x, sweeps, 0, 0)) / counts, in[0]->type);
  };
}

Value positions_of_maxima(Value x, Value y, const Sweeps& sweeps, bool is_column_major) {
  Value position = positions_along(*x->graph, x->extents, 0);
  for (int i = 1; i < x.rank(); ++i) {
    const int dim = i > 1 && is_column_major ? x.rank() + 1 - i : i;
    position = position * x.extent(dim) + positions_along(*x->graph, x->extents, dim);
  }
  const Values values = taps_of(x, sweeps, -infinity<double>, -infinity<double>);
  const Values places = taps_of(position, sweeps, -1, -1);
  Value found = filled(places[0], -1);
  for (std::size_t i = values.size(); i-- > 0;) {
    const Value is_largest = either(equal(values[i], y), is_nan(values[i]));
    found = where(both(is_largest, 0 <= places[i]), places[i], found);
  }
  return found;
}

Lowering max_pool(Attributes& attributes) {
  const bool is_column_major = attributes.flag("storage_order");
  return [=, windows = Windows(attributes)](const Arguments& in) {
    require(is_floating(in[0]->type), in[0], " must hold a floating type");
    const Sweeps sweeps = windows.over(in[0]);
    Values outputs{
        combined(Op::first_maximum, taps_of(in[0], sweeps, -infinity<double>, -infinity<double>))};
    if (in.outputs == 2)
      outputs.push_back(positions_of_maxima(in[0], outputs[0], sweeps, is_column_major));
    return outputs;
  };
}

Dims spatial_dims(Value x) {
  Dims dims;
  for (int dim = 2; dim < x.rank(); ++dim) dims.push_back(dim);
  return dims;
}

}  // namespace

Operators window_operators() {
  return {
      {"Conv", "xx?x", convolution},
      {"AveragePool", "x", average_pool},
      {"MaxPool", "x", max_pool, 2},
      {"GlobalAveragePool", "x",
       plain([](const Arguments& in) { return mean(in[0], spatial_dims(in[0])); })},
      {"GlobalMaxPool", "x",
       plain([](const Arguments& in) { return fold(Op::maximum, in[0], spatial_dims(in[0])); })},
  };
}

}  // namespace quern::detail::model::onnx
