// The references that copy nothing: arithmetic on extents, strides and the address alone.
#include "core/runtime/rearrange.hpp"

#include <algorithm>
#include <utility>

#include <quern/detail/basic_tensor_ref.hpp>

#include "core/runtime/canonical.hpp"
#include "core/runtime/checks.hpp"

namespace quern::detail {
namespace {

/// `wanted` with its -1 worked out.
Dims resolve_extents(const Checks& checks, const TensorRef& tensor, Dims wanted) {
  const auto refuse = [&] {
    checks.fail("cannot arrange ", Named{"the tensor", tensor}, " as ", wanted);
  };
  int open = -1;
  Dims known;
  for (int dim = 0; dim < wanted.size(); ++dim) {
    if (wanted[dim] == -1 && open < 0) {
      open = dim;
    } else {
      known.push_back(wanted[dim]);
    }
  }
  const std::optional<Index> count = checked_product(known);
  if (!count) refuse();
  if (open < 0) {
    if (*count != tensor.size()) refuse();
  } else {
    if (*count == 0 || tensor.size() % *count != 0) refuse();
    wanted[open] = tensor.size() / *count;
  }
  return wanted;
}

/// What begins at `position` of `dim`. An empty tensor has nowhere to move to.
TensorRef from(const TensorRef& tensor, int dim, Index position, const Dims& extents,
               const Dims& strides) {
  const void* data = tensor.data();
  if (tensor.size() > 0 && position < tensor.extent(dim))
    advance(data, tensor.type(), position * tensor.stride(dim));
  return {data, tensor.type(), tensor.memory(), extents, strides};
}

}  // namespace

Dims row_major_strides(const Dims& extents) {
  Dims strides = extents;
  std::uint64_t stride = 1;  // may wrap: the operation that gets such extents refuses them
  for (int dim = extents.size() - 1; dim >= 0; --dim) {
    strides[dim] = static_cast<Index>(stride);
    stride *= static_cast<std::uint64_t>(extents[dim]);
  }
  return strides;
}

TensorRef transposed(const TensorRef& tensor) {
  Checks("transposed").rank({"the tensor", tensor}, 2);
  Dims extents = tensor.extents();
  Dims strides = tensor.strides();
  const int last = tensor.rank() - 1;
  std::swap(extents[last - 1], extents[last]);
  std::swap(strides[last - 1], strides[last]);
  return tensor.with_layout(extents, strides);
}

TensorRef permuted(const TensorRef& tensor, const Dims& order) {
  Checks("permuted").permutation(order, {"the tensor", tensor});
  Dims extents;
  Dims strides;
  for (const Index dim : order) {
    extents.push_back(tensor.extent(static_cast<int>(dim)));
    strides.push_back(tensor.stride(static_cast<int>(dim)));
  }
  return tensor.with_layout(extents, strides);
}

std::optional<Dims> strides_after_reshape(const Dims& extents, const Dims& strides,
                                          const Dims& wanted) {
  Dims result = row_major_strides(wanted);
  if (std::ranges::count(extents, 0) > 0) return result;

  // From the right, each new dimension takes its elements from a run of evenly spaced ones.
  int source = extents.size();
  Index run = 1;
  Index run_stride = 1;
  for (int dim = wanted.size() - 1; dim >= 0; --dim) {
    while (run % wanted[dim] != 0) {
      --source;
      if (run == 1) {
        run_stride = strides[source];
      } else if (extents[source] > 1 && strides[source] != run * run_stride) {
        return std::nullopt;
      }
      run *= extents[source];
    }
    result[dim] = run_stride;
    if (wanted[dim] > 1) run_stride *= wanted[dim];
    run /= wanted[dim];
  }
  return result;
}

TensorRef reshaped(const TensorRef& tensor, const Dims& extents) {
  const Checks checks("reshaped");
  checks.addressable({"the tensor", tensor});
  const Dims resolved = resolve_extents(checks, tensor, extents);
  const auto strides = strides_after_reshape(tensor.extents(), tensor.strides(), resolved);
  if (!strides) {
    checks.fail("arranging ", Named{"the tensor", tensor}, " with strides ", tensor.strides(),
                " as ", resolved, " would need a copy");
  }
  return tensor.with_layout(resolved, *strides);
}

TensorRef sliced(const TensorRef& tensor, int dim, Index begin, Index end, Index step) {
  const Checks checks("sliced");
  const Named named{"the tensor", tensor};
  checks.addressable(named);
  const int place = checks.dimension(dim, named);
  const Index extent = tensor.extent(place);
  const Index first = begin < 0 ? begin + extent : begin;
  const Index last = end < 0 ? end + extent : end;
  if (first < 0 || last < first || last > extent) {
    checks.fail("from ", begin, " to ", end, " is no range in dimension ", dim, " of ", named);
  }
  if (step < 1) checks.fail("step = ", step, " must be positive");

  Dims extents = tensor.extents();
  Dims strides = tensor.strides();
  extents[place] = last == first ? 0 : (last - first - 1) / step + 1;
  if (extents[place] > 1 && tensor.size() > 0) strides[place] *= step;
  return from(tensor, place, first, extents, strides);
}

TensorRef selected(const TensorRef& tensor, int dim, Index index) {
  const Checks checks("selected");
  const Named named{"the tensor", tensor};
  checks.addressable(named);
  const int place = checks.dimension(dim, named);
  const Index extent = tensor.extent(place);
  if (index < -extent || index >= extent) {
    checks.fail("there is no position ", index, " in dimension ", dim, " of ", named);
  }
  return from(tensor, place, index < 0 ? index + extent : index, without(tensor.extents(), place),
              without(tensor.strides(), place));
}

TensorRef expanded(const TensorRef& tensor, const Dims& extents) {
  const Checks checks("expanded");
  Dims resolved;
  Dims strides;
  for (int dim = -extents.size(); dim < 0; ++dim) {
    const Index wanted = extents[extents.size() + dim];
    resolved.push_back(wanted == -1 && -dim <= tensor.rank() ? tensor.extent(dim) : wanted);
    strides.push_back(stride_from_end(tensor, dim));
  }
  checks.broadcasts({"the tensor", tensor}, "the extents", resolved);
  const TensorRef result = tensor.with_layout(resolved, strides);
  checks.addressable({"the result", result});
  return result;
}

}  // namespace quern::detail
