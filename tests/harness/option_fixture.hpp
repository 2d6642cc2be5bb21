// Suites of calls that must be refused, by the library and by the reference, with nothing written.
#pragma once

#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "tests/harness/operand.hpp"
#include "tests/harness/refusal.hpp"

namespace quern::test {

using Phrases = std::vector<std::string>;

/// The parameter says whether the reference takes the calls.
class RefusalTest : public testing::TestWithParam<bool> {
 protected:
  void TearDown() override {
    for (const Operand& operand : operands) EXPECT_TRUE(operand.unchanged());
  }

  static Memory memory() { return GetParam() ? Memory::host : space_memory(); }

  MutableTensorRef tensor(const Dims& extents, ElementType type = ElementType::float32) {
    return operands.emplace_back(filled(extents, 1), type, right, Filler::guard, memory()).ref();
  }

  static MutableTensorRef out_of_reach(const MutableTensorRef& tensor) {
    const Memory other = memory() == Memory::host ? Memory::device : Memory::host;
    return {tensor.data(), tensor.type(), other, tensor.extents(), tensor.strides()};
  }

  static MutableTensorRef null(const MutableTensorRef& like) {
    return {nullptr, like.type(), like.memory(), like.extents(), like.strides()};
  }

  /// Dense, from `offset` floats into `host` on.
  static MutableTensorRef inside(const MutableTensorRef& host, const Dims& extents,
                                 ElementType type = ElementType::float32, Index offset = 0) {
    return {static_cast<float*>(host.data()) + offset, type, memory(), extents,
            detail::row_major_strides(extents)};
  }

  std::vector<Operand> operands;
};

}  // namespace quern::test

#define QUERN_TEST_REFUSALS(Suite)                   \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Bool(), \
                           [](const auto& test) { return test.param ? "reference" : "library"; })
