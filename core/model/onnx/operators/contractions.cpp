// Einsum, as products of matrices taken from left to right, and the determinants of small matrices.
#include <algorithm>
#include <map>
#include <string>

#include "core/model/onnx/operator.hpp"
#include "core/runtime/canonical.hpp"

namespace quern::detail::model::onnx {
namespace {

/// A character for each dimension. Those of an ellipsis are digits, which count down to the last.
using Labels = std::string;

constexpr std::string_view ellipsis = "...";

Labels those_of(Labels labels, const auto& holds) {
  std::erase_if(labels, [&](char label) { return !holds(label); });
  return labels;
}

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

/// A tensor with no two equal labels, and no extent of 1. So what broadcasts is just absent.
class Factor {
 public:
  Factor(Value value, Labels labels) : value_(value), labels_(std::move(labels)) {
    for (int dim = value_.rank() - 1; dim >= 0; --dim) {
      if (const auto first = static_cast<int>(labels_.find(labels_[dim])); first < dim) {
        take_diagonal(first, dim);
      } else if (value_.extent(dim) == 1) {
        value_ = squeeze(value_, dim);
        labels_.erase(dim, 1);
      }
    }
  }

  const Labels& labels() const { return labels_; }

  /// With a dimension for each group of labels. It is summed over all others.
  Value arranged(const std::vector<Labels>& groups) const {
    Dims order;
    Dims extents;
    for (const Labels& group : groups) {
      for (const char label : those_of(group, [&](char own) { return has(labels_, own); }))
        order.push_back(static_cast<Index>(labels_.find(label)));
      extents.push_back(count_of(extents_of(group)));
    }
    Dims summed;
    for (int dim = 0; dim < value_.rank(); ++dim) {
      if (std::ranges::count(order, dim) == 0) summed.push_back(dim);
    }
    for (const Index dim : summed) order.push_back(dim);
    return reshape(permute(fold(Op::add, value_, summed), order), extents);
  }

  /// The product, summed over all but the `kept` labels.
  Factor times(const Factor& other, const Labels& kept) const {
    const auto pick = [&](const Factor& of, const Factor& beside, bool is_shared, bool is_kept) {
      return those_of(of.labels_, [&](char label) {
        return has(beside.labels_, label) == is_shared && has(kept, label) == is_kept;
      });
    };
    const Labels batch = pick(*this, other, true, true);
    const Labels depth = pick(*this, other, true, false);
    const Labels rows = pick(*this, other, false, true);
    const Labels cols = pick(other, *this, false, true);
    const Value a = arranged({batch, rows, depth});
    const Value b = other.arranged({batch, depth, cols});
    const Value product = depth.empty()   ? a * b
                          : batch.empty() ? matmul(squeeze(a, 0), squeeze(b, 0))
                                          : matmul(a, b);
    Dims extents = extents_of(batch + rows);
    for (const Index extent : other.extents_of(cols)) extents.push_back(extent);
    return {reshape(product, extents), batch + rows + cols};
  }

 private:
  Dims extents_of(const Labels& some) const {
    Dims extents;
    for (const char label : some) {
      if (has(labels_, label))
        extents.push_back(value_.extent(static_cast<int>(labels_.find(label))));
    }
    return extents;
  }

  /// It takes the place of `first`.
  void take_diagonal(int first, int second) {
    const Index count = value_.extent(first);
    require(value_.extent(second) == count, value_, " has no diagonal in dimensions ", first,
            " and ", second);
    const Value square = move_dimension(value_, second, first + 1);
    const Dims merged = with_extent(without(square->extents, first), first, count * count);
    value_ = slice(reshape(square, merged), first, 0, count, count + 1);
    labels_.erase(second, 1);
  }

  Value value_;
  Labels labels_;
};

class Einsum {
 public:
  explicit Einsum(Attributes& attributes) {
    const std::string equation =
        those_of(std::string(attributes.text("equation")), [](char c) { return c != ' '; });
    const std::size_t arrow = equation.find("->");
    const std::string inputs = equation.substr(0, arrow);
    for (std::size_t first = 0; first <= inputs.size(); first += terms_.back().size() + 1)
      terms_.push_back(checked(inputs.substr(first, inputs.find(',', first) - first)));
    result_ = arrow == std::string::npos ? implied(inputs) : checked(equation.substr(arrow + 2));
  }

  Value operator()(const Arguments& in) const {
    require(in.all.size() == terms_.size(), "its equation has ", terms_.size(), " operands");
    std::map<char, Index> extents;
    std::vector<Factor> factors;
    for (const std::string& term : terms_) {
      const Value x = in[factors.size()];
      const Labels labels = spelled_out(term, x.rank() - count_letters(term));
      require(std::ssize(labels) == x.rank(), x, " does not go with ", Quoted{term});
      for (int dim = 0; dim < x.rank(); ++dim) {
        Index& extent = extents.try_emplace(labels[dim], 1).first->second;
        extent = broadcast({extent}, {x.extent(dim)})[0];
      }
      factors.emplace_back(x, labels);
    }
    const auto digits =
        std::ranges::count_if(extents, [](auto entry) { return entry.first < 'A'; });
    const Labels result = spelled_out(result_, digits);
    std::vector<Labels> each;
    for (const char label : result) {
      require(extents.contains(label) && std::ranges::count(result, label) == 1, "its result ",
              Quoted{result_}, " has a label twice, or one that no operand has");
      each.emplace_back(1, label);
    }

    std::vector<Labels> needed_after(factors.size(), result);
    for (std::size_t i = factors.size() - 1; i > 0; --i) {
      const auto is_new = [&](char label) { return !has(needed_after[i], label); };
      needed_after[i - 1] = needed_after[i] + those_of(factors[i].labels(), is_new);
    }
    Factor product = factors[0];
    for (std::size_t i = 1; i < factors.size(); ++i)
      product = product.times(factors[i], needed_after[i]);
    return product.arranged(each);
  }

 private:
  static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
  static Index count_letters(const std::string& term) {
    return std::ranges::count_if(term, is_letter);
  }

  static std::string checked(const std::string& term) {
    require(count_letters(term) == std::ssize(spelled_out(term, 0)), "its equation has the term ",
            Quoted{term}, ", and not letters around at most one ellipsis");
    return term;
  }

  /// The ellipsis, and the letters that occur once.
  static std::string implied(const std::string& inputs) {
    std::string letters(ellipsis);
    for (char c = 'A'; c <= 'z'; ++c) {
      if (is_letter(c) && std::ranges::count(inputs, c) == 1) letters += c;
    }
    return letters;
  }

  /// With so many digits for its ellipsis, if it has one.
  static Labels spelled_out(std::string term, Index digits) {
    const std::size_t place = term.find(ellipsis);
    if (place == std::string::npos) return term;
    term.erase(place, ellipsis.size());
    for (Index digit = 0; digit < digits; ++digit)
      term.insert(place, 1, static_cast<char>('0' + digit));
    return term;
  }

  std::vector<std::string> terms_;
  std::string result_;
};

/// By Laplace's expansion along the rows from `row` on, in the columns that are `left`.
Value minor_of(Value x, int row, const Dims& left) {
  if (left.size() == 0) return expand(beside(x, 1), leading(x->extents, x.rank() - 2));
  Value sum;
  for (int i = 0; i < left.size(); ++i) {
    const Value term =
        select_at(select_at(x, -2, row), -1, left[i]) * minor_of(x, row + 1, without(left, i));
    sum = i == 0 ? term : i % 2 == 0 ? sum + term : sum - term;
  }
  return sum;
}

Value determinant(const Arguments& in) {
  constexpr Index largest = 4;
  const Value x = widened(in[0]);
  require(x.rank() >= 2 && x.extent(-1) == x.extent(-2) && x.extent(-1) <= largest, in[0],
          " must be square matrices of at most ", largest, " rows");
  return cast(minor_of(x, 0, leading({0, 1, 2, 3}, static_cast<int>(x.extent(-1)))), in[0]->type);
}

}  // namespace

Operators contraction_operators() {
  return {
      {"Einsum", "x*", [](Attributes& attributes) { return Einsum(attributes); }},
      {"Det", "x", plain(determinant)},
  };
}

}  // namespace quern::detail::model::onnx
