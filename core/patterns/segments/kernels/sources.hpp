// What a scatter partitions: keys on their way to being sorted, or narrow rows on theirs to bins.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/patterns/segments/keys.hpp"

namespace quern::detail {

/// Calls `use(entry_at)`, with a function from the number of an entry in the slab to its row and
/// its offset in the list. For the usual indices that has no branch, so many loads are under way at
/// once. An index that is out of range gets the row after the table's last.
class EntryReader {
 public:
  struct Entry {
    Index row;
    Index offset;
  };

  EntryReader(const Segments& problem, EntrySlab slab)
      : indices_(problem.indices),
        entries_(problem.entries),
        rows_(problem.rows),
        first_(slab.first) {
    const auto& strides = entries_.axes[0].strides;
    is_plain_ = entries_.rank == 1 && strides[0] == 1 && std::in_range<int>(strides[1]);
  }

  QUERN_INLINE Index rows() const { return rows_; }

  template <class Use>
  QUERN_INLINE void operator()(const Use& use) const {
    const auto checked = [&](Index index) { return is_below(index, rows_) ? index : rows_; };
    const auto in_line = [&]<class Integer>(Integer /*tag*/) {
      const Integer* const line = static_cast<const Integer*>(indices_.data) + first_;
      const Index stride = static_cast<int>(entries_.axes[0].strides[1]);
      use([&](int n) { return Entry{checked(line[n]), first_ * stride + n * stride}; });
    };
    if (is_plain_)
      return indices_.type == ElementType::int32 ? in_line(std::int32_t{}) : in_line(Index{});
    use([&](int n) {
      const Offsets<2> offsets = entries_[first_ + n];
      return Entry{checked(indices_[offsets[0]]), offsets[1]};
    });
  }

  /// For the usual indices, calls `visit(address, offset)` with an entry's index and its offset.
  template <class Visit>
  QUERN_INLINE void locate(int n, const Visit& visit) const {
    if (!is_plain_) return;
    const Index bytes = indices_.type == ElementType::int32 ? 4 : 8;
    visit(static_cast<const std::byte*>(indices_.data) + (first_ + n) * bytes,
          (first_ + n) * entries_.axes[0].strides[1]);
  }

 private:
  Integers indices_;
  IndexMap<2> entries_;
  Index rows_;
  Index first_;
  bool is_plain_;
};

struct KeySource {
  using Item = Key;

  template <class Use>
  QUERN_INLINE void with_reader(const Use& use) const {
    if (pass > 0) return use([&](int n) { return keys[n]; });
    reader([&](const auto& entry_at) { use([&](int n) { return key_for(entry_at(n).row, n); }); });
  }

  template <class Touch>
  QUERN_INLINE void prefetch(int n, const Touch& touch) const {
    if (pass > 0) return touch(keys + n);
    reader.locate(n, [&](const void* index, Index /*offset*/) { touch(index); });
  }

  QUERN_INLINE int digit_of(Key key) const { return digits.of(key, pass); }

  EntryReader reader;
  Digits digits;
  int pass = 0;
  const Key* keys = nullptr;  ///< as the pass before left them
};

/// So many columns travel with their row.
inline constexpr int binned_columns = 3;

template <class T>
struct alignas(pack_bytes) BinnedRow {
  int row;
  T values[binned_columns];
};

/// A bin has `2^row_bits` consecutive rows. One more has the indices that are out of range.
template <class T>
struct RowSource {
  using Item = BinnedRow<T>;

  template <class Use>
  QUERN_INLINE void with_reader(const Use& use) const {
    reader([&](const auto& entry_at) {
      use([&](int n) {
        const auto [row, offset] = entry_at(n);
        Item item{row < reader.rows() ? static_cast<int>(row) : bins << row_bits, {}};
        QUERN_UNROLL
        for (int i = 0; i < binned_columns; ++i) item.values[i] = list[offset + columns[i]];
        return item;
      });
    });
  }

  template <class Touch>
  QUERN_INLINE void prefetch(int n, const Touch& touch) const {
    reader.locate(n, [&](const void* index, Index offset) {
      touch(index);
      QUERN_UNROLL
      for (int i = 0; i < binned_columns; ++i) {
        if (i == 0 || columns[i] > columns[i - 1] + 1) touch(list + offset + columns[i]);
      }
    });
  }

  QUERN_INLINE int digit_of(const Item& item) const { return item.row >> row_bits; }

  EntryReader reader;
  const T* list;
  int row_bits;
  int bins;
  Index columns[binned_columns] = {};  ///< their offsets in the list
};

}  // namespace quern::detail
