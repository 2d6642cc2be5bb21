// Attention over a key-value cache. Only the kernels know how full the cache is, so every step of
// one token makes the very same calls, and one graph of them serves for all.
#pragma once

#include <cstddef>

#include <quern/quern.hpp>

#include "common/arena.hpp"

namespace examples {

/// The tokens that a step adds to the sequence, as integers on the device.
struct Tokens {
  Input ids;
  Input positions;
  Input length;  ///< one element: of the sequence, with these

  /// The first rows of `buffer`, one for each token.
  Output rows_of(const Output& buffer) const { return quern::sliced(buffer, 0, 0, ids.size()); }
};

class Cache {
 public:
  Cache(Arena& arena, std::size_t layers, std::size_t length, std::size_t key_heads,
        std::size_t dim)
      : entries_(arena.zeros({layers, length, 2 * key_heads, dim})) {}

  void clear() const { quern::axpby(Space(), 0, entries_, 0, entries_); }

  /// A row of `qkv` has a token's queries, keys and values side by side. This stores the last two,
  /// and writes the queries' attention over the layer's cache to the same row of `out`.
  void attend(quern::Index layer, const Tokens& tokens, const Input& qkv, const Output& out) const {
    const Output entries = quern::selected(entries_, 0, layer);
    const Input fresh = quern::reshaped(qkv, {qkv.extent(0), -1, entries.extent(2)});
    const Output results = quern::reshaped(out, {out.extent(0), -1, entries.extent(2)});
    const quern::Index heads = results.extent(1);
    const quern::Index key_heads = entries.extent(1) / 2;

    // A position holds zeros until its token comes, so to add to it is to store.
    quern::scatter_add(Space(), quern::sliced(fresh, 1, heads, fresh.extent(1)), tokens.positions,
                       entries);
    quern::attention(Space(), by_head(fresh, 0, heads), by_head(entries, 0, key_heads),
                     by_head(entries, key_heads, 2 * key_heads), by_head(results, 0, heads),
                     {.causal = quern::Causal::bottom_right, .kv_lengths = tokens.length});
  }

 private:
  /// Some heads of `[tokens, heads, dim]` as `[heads, tokens, dim]`: only a matter of strides.
  template <class Ref>
  static Ref by_head(const Ref& x, quern::Index begin, quern::Index end) {
    return quern::permuted(quern::sliced(x, 1, begin, end), {1, 0, 2});
  }

  Output entries_;  ///< `[layer, position, key heads and then value heads, dim]`
};

}  // namespace examples
