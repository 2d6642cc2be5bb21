// Sums so long that plain accumulation drifts. The terms have one sign and repeat, so that their
// roundings do not cancel, and the answers have closed forms.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <string_view>
#include <vector>

#include "core/runtime/schedule.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/operand.hpp"
#include "tests/harness/trace.hpp"

namespace quern::test {
namespace {

/// The portable kernels mostly run under sanitizers.
Index length() { return on_gpu() ? 1 << 20 : runs_simd_kernels() ? 1 << 18 : 1 << 16; }

/// Numbers whose multiples round in different ways.
Values constants(Index count, ElementType type) {
  return rounded(tabulated({count}, [](const Dims& i) { return 0.3 + 0.1 * double(i[0] % 13); }),
                 type);
}

class LongSumTest : public VariantTest {
 protected:
  void SetUp() override {
    if (is_emulated()) GTEST_SKIP() << "it would take minutes, lane by lane";
    if (!on_gpu() && size_of(type()) == 2) GTEST_SKIP() << "the host adds these as it does floats";
    if (schedule() == "shallow") GTEST_SKIP() << "it takes no long sums";
    VariantTest::SetUp();
  }

  static ElementType real_type() { return size_of(type()) == 8 ? type() : ElementType::float32; }

  /// What the terms of one block may lose, at any length: hundreds, or thousands on a GPU.
  static double error_of_block() { return (on_gpu() ? 512 : 128) * limits_of(real_type()).epsilon; }

  /// Each row of `out` is `exact`, within that and two roundings.
  static void expect_rows(const Operand& out, const std::vector<double>& exact) {
    const double tolerance = limits_of(type()).epsilon + error_of_block();
    const std::vector<double> results = out.values().elements;
    for (std::size_t i = 0; i < results.size(); ++i) {
      const double wanted = exact[i % exact.size()];
      ASSERT_NEAR(results[i], wanted, tolerance * wanted) << "element " << i;
    }
  }

  /// The error of a logarithm is the relative one of its sum. A 16-bit type has longer blocks.
  static void expect_lse(const Operand& lse, double exact) {
    const double tolerance =
        exact * limits_of(real_type()).epsilon + error_of_block() + limits_of(type()).epsilon / 8;
    for (const double result : lse.values().elements) ASSERT_NEAR(result, exact, tolerance);
  }

  static void run(std::string_view operation, const std::function<void()>& call) {
    const detail::ForcedSchedule force(schedule());
    const Trace trace = trace_of(call);
    // A long depth is split, whichever kernel then multiplies the parts.
    const bool is_split = operation == "matmul" && shows(trace, operation, "split");
    EXPECT_TRUE(is_split || shows(trace, operation, schedule()))
        << testing::PrintToString(trace.kernels);
  }
};

/// Keys that serve as their own values. Row `j` has the three digits of `j` in base 256, which
/// every type holds, and then constants. So a query can give it a score in proportion to `j`, under
/// which the digits are independent.
class NumberedKeys {
 public:
  static constexpr Index dim = 8;
  static constexpr Index digits = 3;
  static constexpr Index base = 256;

  explicit NumberedKeys(ElementType type) : type_(type), row_(constants(dim, type).elements) {
    const Index size = size_of(type);
    Bytes numerals(base * size);
    for (Index i = 0; i < base; ++i) store(double(i), type, &numerals[i * size]);
    Bytes row(dim * size);
    for (Index col = 0; col < dim; ++col) store(row_[col], type, &row[col * size]);
    Bytes all;
    all.reserve(length() * row.size());
    for (Index key = 0; key < length(); ++key) {
      for (Index place = 0, rest = key; place < digits; ++place, rest /= base) {
        std::memcpy(&row[place * size], &numerals[rest % base * size], size);
      }
      all.insert(all.end(), row.begin(), row.end());
    }
    memory_ = allocate(space_memory(), std::ssize(all));
    copy_bytes(memory_.get(), space_memory(), all.data(), Memory::host, std::ssize(all));
  }

  TensorRef as(const Dims& extents) const {
    return {memory_.get(), type_, space_memory(), extents, detail::row_major_strides(extents)};
  }

  /// Its product with key `j` is `j / base`.
  static Values query() { return {{dim}, {1. / base, 1, base, 0, 0, 0, 0, 0}}; }

  struct Answer {
    std::vector<double> out;
    double lse;
  };

  /// If key `j` has the score `slope * j`.
  Answer attention(long double slope) const {
    std::vector<double> out = row_;
    long double lse = 0;
    for (Index place = 0, unit = 1; place < digits; ++place, unit *= base) {
      long double sum = 0;
      long double moment = 0;
      for (Index digit = 0; digit < std::clamp<Index>(length() / unit, 1, base); ++digit) {
        const long double weight = std::exp(slope * static_cast<long double>(digit * unit));
        sum += weight;
        moment += weight * static_cast<long double>(digit);
      }
      out[place] = static_cast<double>(moment / sum);
      lse += std::log(sum);
    }
    return {out, static_cast<double>(lse)};
  }

 private:
  ElementType type_;
  std::vector<double> row_;
  Allocation memory_;
};

class LongAttentionTest : public LongSumTest {
 protected:
  static constexpr Index dim = NumberedKeys::dim;

  using Attend = std::function<void(const TensorRef& q, const NumberedKeys& keys,
                                    const MutableTensorRef& out, const AttentionOptions& options)>;

  /// Tries level scores and steadily rising ones, for queries of the extents `rows`.
  static void expect_no_drift(std::string_view operation, const std::vector<Dims>& shapes,
                              const Attend& attend) {
    const NumberedKeys keys(type());
    for (const Dims& rows : shapes) {
      Dims extents = rows;
      extents.push_back(dim);
      for (const bool rises : {false, true}) {
        SCOPED_TRACE(text_of(rows) + (rises ? ", rising" : ", level"));
        const double slope = 3 / double(length());
        const Operand q(rises ? expanded(NumberedKeys::query(), extents) : filled(extents, 0),
                        type());
        const Operand out(filled(extents, 0), type());
        const Operand lse(filled(rows, 0), real_type());
        run(operation, [&] {
          attend(q.ref(), keys, out.ref(), {.scale = slope * NumberedKeys::base, .lse = lse.ref()});
        });
        const NumberedKeys::Answer exact = keys.attention(rises ? slope : 0);
        expect_rows(out, exact.out);
        expect_lse(lse, exact.lse);
      }
    }
  }
};

using LongAttention = LongAttentionTest;
QUERN_TEST_VARIANTS_OF(LongAttention, attention_schedules);

TEST_P(LongAttention, DoesNotDrift) {
  expect_no_drift("attention", {{1}, {5}}, [](auto q, const auto& keys, auto out, auto options) {
    const TensorRef k = keys.as({length(), dim});
    detail::attention(executor(), q, k, k, out, options);
  });
}

TEST_P(LongAttention, DoesNotDriftInAPackedSequence) {
  if (!has_schedule("attention_varlen", schedule())) GTEST_SKIP() << "it takes no packed sequences";
  constexpr Index queries = 5;
  const Operand q_offsets({{2}, {0, queries}}, ElementType::int32);
  const Operand kv_offsets({{2}, {0, double(length())}}, ElementType::int32);
  expect_no_drift("attention_varlen", {{queries, 1}},
                  [&](auto q, const auto& keys, auto out, auto options) {
                    const TensorRef k = keys.as({length(), 1, dim});
                    detail::attention_varlen(executor(), q, k, k, q_offsets.ref(), kv_offsets.ref(),
                                             out, options);
                  });
}

using LongPagedAttention = LongAttentionTest;
QUERN_TEST_VARIANTS_OF(LongPagedAttention, paged_schedules);

TEST_P(LongPagedAttention, DoesNotDrift) {
  const Operand lengths({{1}, {double(length())}}, ElementType::int32);
  for (const Index slots : {4, 64}) {
    const Index pages = length() / slots;
    const Operand table(tabulated({pages}, [](const Dims& i) { return double(i[0]); }),
                        ElementType::int32);
    expect_no_drift(
        "attention_paged", {{1, 1}, {1, 5}}, [&](auto q, const auto& keys, auto out, auto options) {
          const TensorRef k = keys.as({pages, 1, slots, dim});
          detail::attention_paged(executor(), q, k, k, table.ref(), lengths.ref(), out, options);
        });
  }
}

using LongMerge = LongSumTest;
QUERN_TEST_VARIANTS(LongMerge, "rows");

TEST_P(LongMerge, DoesNotDrift) {
  constexpr Index dim = 8;
  const Index pairs = length() / 8;
  const Values row = constants(dim, type());
  const Operand part(row, type());
  const Operand lses(tabulated({2 * pairs}, [](const Dims& i) { return double(i[0] % 2); }),
                     real_type());
  const Operand out(filled({dim}, 0), type());
  const Operand lse(filled(Dims(), 0), real_type());
  run("merge_attention", [&] {
    detail::merge_attention(executor(), part.ref().with_layout({2 * pairs, dim}, {0, 1}),
                            lses.ref(), out.ref(), {.lse = lse.ref()});
  });
  expect_rows(out, row.elements);
  expect_lse(lse, std::log(double(pairs) * (1 + std::exp(1.))));
}

class LongMatmul : public LongSumTest {
 protected:
  void SetUp() override {
    if (schedule() == "elements" && !runs_simd_kernels()) GTEST_SKIP() << "it gets only short sums";
    LongSumTest::SetUp();
  }

  /// `c` gets the means of the products, which every type holds.
  static void multiply(const TensorRef& a, const TensorRef& b, const Operand& c) {
    run("matmul",
        [&] { detail::matmul(executor(), a, b, c.ref(), {.alpha = 1 / double(a.extent(-1))}); });
  }

  /// All rows of `a` are one number, and each column of `b` is another.
  static void expect_no_drift(Index rows, Index cols) {
    const double tenth = rounded(0.1, type());
    const Index depth = runs_simd_kernels() && schedule() != "elements" ? 8 * length() : length();
    const Values row = constants(cols, type());
    const Operand a(filled({1}, tenth), type());
    const Operand b(row, type());
    const Operand c(filled({rows, cols}, 0), type());
    multiply(a.ref().with_layout({rows, depth}, {0, 0}), b.ref().with_layout({depth, cols}, {0, 1}),
             c);
    expect_rows(c, mapped(row, [&](double value) { return tenth * value; }).elements);
  }
};
QUERN_TEST_VARIANTS_OF(LongMatmul, matmul_schedules);

TEST_P(LongMatmul, DoesNotDrift) {
  QUERN_SLOW(tag::many_steps);
  expect_no_drift(1, 8);
  if (schedule() != "elements") expect_no_drift(13, 13);
  if (schedule() == "few_rows" || schedule() == "split") expect_no_drift(2, 128);
}

TEST_P(LongMatmul, DoesNotDriftAlongAContiguousDepthAndKeepsAnInfinity) {
  const double tenth = rounded(0.1, type());
  Values terms = filled({length() + 8}, tenth);
  terms.elements[0] = infinity;
  const Operand line(terms, type());
  const TensorRef with_infinity = line.ref().with_layout({1, length()}, {0, 1});
  const auto* const rest =
      static_cast<const std::byte*>(with_infinity.data()) + 8 * size_of(type());
  const TensorRef tenths(rest, type(), space_memory(), {length(), 1}, {1, 0});
  const Operand c(filled({1, 1}, 0), type());
  multiply(detail::transposed(tenths), tenths, c);
  expect_rows(c, {tenth * tenth});
  multiply(with_infinity, tenths, c);
  EXPECT_EQ(c.values().elements[0], infinity);
}

}  // namespace
}  // namespace quern::test
