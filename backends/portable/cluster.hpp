// A cluster is some teams of consecutive ranks that run at the same time, and can send values to
// each other's scratch. A kernel asks for its size in its shape. Here every team is alone.
#pragma once

#include "core/base/mailbox.hpp"

namespace quern::detail::portable {

struct Cluster {
  static constexpr bool has_clusters = false;

  /// Every thread of the cluster calls this first, with the bytes that its team will be sent.
  QUERN_INLINE static void open(Mailbox& /*mailbox*/, int /*bytes*/, int /*thread*/) {}

  /// Writes `value`, a whole number of 4-byte words, to what is `*own` in the given team's scratch.
  template <class Value>
  QUERN_INLINE static void send(Mailbox& /*mailbox*/, int /*team*/, Value* own,
                                const Value& value) {
    *own = value;
  }

  /// Every thread calls this once it has sent all it will. It waits until the bytes are here.
  QUERN_INLINE static void receive(Mailbox& /*mailbox*/) {}
};

}  // namespace quern::detail::portable
