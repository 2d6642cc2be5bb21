// From the dropout option to what a kernel needs.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include <quern/options.hpp>

#include "core/math/dropout.hpp"
#include "core/runtime/checks.hpp"

namespace quern::detail {

inline void check_dropout(const Checks& checks, Memory memory, const Dropout& dropout,
                          const Named& output) {
  if (std::isnan(dropout.p) || dropout.p < 0 || dropout.p > 1) {
    checks.fail("dropout.p = ", dropout.p, " must be from 0 to 1");
  }
  if (dropout.p > 0 && !dropout.seed && !dropout.offset) {
    checks.fail("dropout.p = ", dropout.p,
                " needs a seed or an offset, or every call would draw the same mask");
  }
  if (!dropout.offset) return;
  const Named offset{"dropout.offset", *dropout.offset};
  checks.integers(memory, offset);
  if (offset.tensor.size() != 1) checks.fail(offset, " must hold one integer");
  checks.separate(output, {offset});
}

inline DropoutDraw draw_of(const Dropout& dropout) {
  return {.gain = dropout.p < 1 ? 1 / (1 - dropout.p) : 0,
          .threshold = static_cast<std::uint32_t>(std::min(dropout.p * 0x1p32, 0x1p32 - 1)),
          .offset_type = dropout.offset ? dropout.offset->type() : ElementType::int64,
          .seed = dropout.seed.value_or(0),
          .offset = dropout.offset ? dropout.offset->data() : nullptr};
}

}  // namespace quern::detail
