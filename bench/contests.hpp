// The benchmark's contests, and those of the memory-bound operations for programs that choose their
// own sizes. In each, the library is the first contender.
#pragma once

#include <vector>

#include "bench/contest.hpp"

namespace quern::bench {

/// `quern` on each operation, beside its peers.
std::vector<Contest> contests();

/// How many slices of so many elements make a tensor far larger than a GPU's cache.
Index slices_for(ElementType type, Index elements);

Contest softmax_contest(ElementType type, const Shape& shape, std::vector<Contender> peers);
Contest layer_norm_contest(ElementType type, Index rows, Index length);
Contest rms_norm_contest(ElementType type, Index rows, Index length);
Contest transpose_contest(ElementType type, Index rows, Index cols);

/// Four dimensions, of which the first is as long as makes the tensor large.
Contest permute_contest(ElementType type, Index second, Index third, Index fourth,
                        const Dims& order);

}  // namespace quern::bench
