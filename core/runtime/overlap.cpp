// An address is a sum of multiples of strides, so two elements coincide if a bounded linear
// equation has an integer solution. Searching from the largest stride down leaves one or two
// candidates for each stride of an ordinary layout.
#include "core/runtime/overlap.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>

namespace quern::detail {
namespace {

/// The set of sums `offset + count_0 * step_0 + count_1 * step_1 + ...`, each count in its range.
class Sums {
 public:
  explicit Sums(Index offset) : offset_(offset) {}

  void add(Index step, Index lowest_count, Index highest_count) {
    offset_ += std::min(step * lowest_count, step * highest_count);
    if (step != 0 && highest_count > lowest_count) {
      terms_[size_++] = {.step = std::abs(step), .most = highest_count - lowest_count};
    }
  }

  /// Whether some sum lies in `[low, high]`.
  bool reach(Index low, Index high) {
    simplify();
    return search(size_, low - offset_, high - offset_);
  }

 private:
  struct Term {
    Index step = 0;
    Index most = 0;     ///< the count runs from 0 to this
    Index span = 0;     ///< the largest sum of this term and the smaller ones
    Index divisor = 0;  ///< what divides all such sums
  };

  /// Sorts the terms by step, and joins those whose sums leave no gap.
  void simplify() {
    std::sort(terms_.begin(), terms_.begin() + size_,
              [](const Term& a, const Term& b) { return a.step < b.step; });
    int kept = 0;
    for (int i = 0; i < size_; ++i) {
      const Term term = terms_[i];
      Term* smaller = kept > 0 ? &terms_[kept - 1] : nullptr;
      if (smaller != nullptr && term.step % smaller->step == 0 &&
          term.step / smaller->step <= smaller->most + 1) {
        smaller->most += term.step / smaller->step * term.most;
      } else {
        terms_[kept++] = term;
      }
    }
    size_ = kept;
    Term below;
    for (int i = 0; i < size_; ++i) {
      terms_[i].span = below.span + terms_[i].step * terms_[i].most;
      terms_[i].divisor = std::gcd(below.divisor, terms_[i].step);
      below = terms_[i];
    }
  }

  /// Whether the `count` smallest terms have a sum in `[low, high]`.
  bool search(int count, Index low, Index high) {
    if (high < 0 || low <= 0) return high >= 0;
    if (count == 0) return false;
    const Term& term = terms_[count - 1];
    if (high / term.divisor * term.divisor < low) return false;
    const Index rest = term.span - term.step * term.most;
    for (Index taken = std::min(term.most, high / term.step);
         taken >= 0 && taken * term.step + rest >= low && patience_-- > 0; --taken) {
      if (search(count - 1, low - taken * term.step, high - taken * term.step)) return true;
    }
    return false;
  }

  std::array<Term, std::size_t{2} * max_rank> terms_;
  int size_ = 0;
  Index offset_;
  Index patience_ = 1'000'000;
};

/// The bytes `[first, last]` between which a tensor lies.
struct Bounds {
  explicit Bounds(const TensorRef& tensor)
      : origin(reinterpret_cast<std::uintptr_t>(tensor.data())),
        first(origin),
        last(origin + size_of(tensor.type()) - 1) {
    for (int dim = 0; dim < tensor.rank(); ++dim) {
      const Index reach = (tensor.extent(dim) - 1) * tensor.stride(dim) * size_of(tensor.type());
      (reach < 0 ? first : last) += static_cast<std::uintptr_t>(reach);
    }
  }

  std::uintptr_t origin;
  std::uintptr_t first;
  std::uintptr_t last;
};

/// Whether each stride steps over all that the smaller ones cover, as in any slice of an array.
bool strides_nest(const TensorRef& tensor) {
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    if (tensor.extent(dim) == 1) continue;
    const Index step = std::abs(tensor.stride(dim));
    Index covered = 0;
    for (int other = 0; other < tensor.rank(); ++other) {
      if (other == dim || tensor.extent(other) == 1) continue;
      const Index other_step = std::abs(tensor.stride(other));
      if (other_step <= step) covered += other_step * (tensor.extent(other) - 1);
    }
    if (step <= covered) return false;
  }
  return true;
}

}  // namespace

bool intersect(const TensorRef& a, const TensorRef& b) {
  if (a.size() == 0 || b.size() == 0) return false;
  const Bounds in_a(a);
  const Bounds in_b(b);
  if (in_a.last < in_b.first || in_b.last < in_a.first) return false;

  Sums distance(static_cast<Index>(in_a.origin - in_b.origin));  // from b's element to a's
  const auto add = [&](const TensorRef& tensor, Index sign) {
    for (int dim = 0; dim < tensor.rank(); ++dim) {
      if (tensor.extent(dim) == 1) continue;
      distance.add(sign * tensor.stride(dim) * size_of(tensor.type()), 0, tensor.extent(dim) - 1);
    }
  };
  add(a, 1);
  add(b, -1);
  return distance.reach(1 - size_of(a.type()), size_of(b.type()) - 1);
}

bool overlaps_itself(const TensorRef& tensor) {
  if (tensor.size() == 0 || strides_nest(tensor)) return false;
  // Two different index tuples have a first dimension in which they differ.
  for (int first = 0; first < tensor.rank(); ++first) {
    if (tensor.extent(first) == 1) continue;
    Sums distance(0);
    distance.add(tensor.stride(first), 1, tensor.extent(first) - 1);
    for (int dim = first + 1; dim < tensor.rank(); ++dim) {
      distance.add(tensor.stride(dim), 1 - tensor.extent(dim), tensor.extent(dim) - 1);
    }
    if (distance.reach(0, 0)) return true;
  }
  return false;
}

}  // namespace quern::detail
