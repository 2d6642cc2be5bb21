#include "tests/harness/operand.hpp"

#include <algorithm>
#include <iterator>

namespace quern::test {
namespace {

constexpr Index margin_bytes = 1024;

}  // namespace

Operand::Operand(const Values& values, ElementType type, const Layout& layout, Filler filler,
                 Memory memory)
    : extents_(values.extents),
      type_(type),
      memory_(memory),
      placement_(place(values, type, layout)),
      origin_(margin_bytes + placement_.origin * size_of(type)),
      offsets_(offsets_of(extents_, placement_.strides)),
      original_(2 * margin_bytes + placement_.span * size_of(type), static_cast<std::byte>(filler)),
      allocation_(allocate(memory, std::ssize(original_))) {
  const Index element_bytes = size_of(type);
  for (Index i = 0; i < values.size(); ++i) {
    offsets_[i] = origin_ + offsets_[i] * element_bytes;
    store(values.elements[i], type, &original_[offsets_[i]]);
  }
  restore();
}

MutableTensorRef Operand::ref() const {
  return {allocation_.get() + origin_, type_, memory_, extents_, placement_.strides};
}

Values Operand::values() const {
  const Bytes now = bytes();
  Values values = filled(extents_, 0);
  for (Index i = 0; i < values.size(); ++i) values.elements[i] = load(&now[offsets_[i]], type_);
  return values;
}

Bytes Operand::bytes() const {
  Bytes now(original_.size());
  copy_bytes(now.data(), Memory::host, allocation_.get(), memory_, std::ssize(now));
  return now;
}

bool Operand::filler_unchanged() const {
  const int element_bytes = size_of(type_);
  Bytes now = bytes();
  for (const Index offset : offsets_) std::copy_n(&original_[offset], element_bytes, &now[offset]);
  return now == original_;
}

void Operand::restore() const {
  copy_bytes(allocation_.get(), memory_, original_.data(), Memory::host, std::ssize(original_));
}

}  // namespace quern::test
