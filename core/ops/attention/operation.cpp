#include <algorithm>

#include "core/ops/attention/description.hpp"
#include "core/ops/attention/order.hpp"
#include "core/ops/attention/problem.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

struct PagedAttention : AnyAttention {
  static constexpr const char* name = "attention_paged";

  Arguments arguments() {
    return after({{"q", &q},
                  {"k_pages", &k},
                  {"v_pages", &v},
                  {"page_table", &page_table, Holds::integers},
                  {"kv_lengths", &kv_lengths, Holds::integers}},
                 true);
  }

  Dims result_extents(const Checks& checks) const {
    checks.rank({"q", q}, 2, 4);
    checks.rank({"k_pages", k}, 4, 4);
    checks.rank({"v_pages", v}, 4, 4);
    checks.rank({"page_table", page_table}, 1, 2);
    const Index batch = extent_from_end(q, batch_axis);
    Dims extents;
    if (q.rank() == 4 || page_table.rank() == 2)
      extents.push_back(batch == 1 ? extent_from_end(page_table, -2) : batch);
    extents.push_back(extent_from_end(q, batched.heads));
    extents.push_back(q.extent(batched.tokens));
    extents.push_back(v.extent(-1));
    return extents;
  }

  void check(const Checks& checks, const Dims& extents) const {
    const Named queries{"q", q};
    const Named keys{"k_pages", k};
    const Named values{"v_pages", v};
    const Named table{"page_table", page_table};
    if (k.extent(0) != v.extent(0))
      checks.fail(keys, " and ", values, " differ in their number of pages");
    check_operands(checks, batched, queries, keys, values);
    if (const Index rows = extent_from_end(page_table, -2);
        rows != 1 && rows != sequences_of(extents)) {
      checks.fail("the batches of ", queries, " and ", table, " do not broadcast");
    }
    if (options.kv_lengths) {
      checks.fail("the option ", Named{"kv_lengths", *options.kv_lengths},
                  " must be unset, as the lengths are an argument");
    }
    checks.broadcasts({"kv_lengths", kv_lengths}, "the batch", {sequences_of(extents)});

    const Index width = page_table.extent(-1);
    const Index slots = k.extent(batched.tokens);
    if (!is_countable({std::max<Index>(rows_of(extents), 1), width, slots})) {
      checks.fail(table, " and ", keys, " have room for more than 2^60 scores");
    }
    check_options(checks, extents, width * slots);
  }

  void enqueue(const Executor& executor) const {
    detail::enqueue(executor, paged_problem(q, k, v, page_table, kv_lengths, out, options));
  }

  TensorRef page_table = unset();
  TensorRef kv_lengths = unset();
};

}  // namespace

void Attention::enqueue(const Executor& executor) const {
  detail::enqueue(executor, dense_problem(q, k, v, out, options));
}

void PackedAttention::enqueue(const Executor& executor) const {
  detail::enqueue(executor,
                  packed_problem(q, k, v, q_offsets, kv_offsets, out, options, new_outputs));
}

void attention(const Executor& executor, const TensorRef& q, const TensorRef& k, const TensorRef& v,
               const MutableTensorRef& out, const AttentionOptions& options) {
  run(executor, Attention{{q, k, v, out, options}});
}

void attention_varlen(const Executor& executor, const TensorRef& q, const TensorRef& k,
                      const TensorRef& v, const TensorRef& q_offsets, const TensorRef& kv_offsets,
                      const MutableTensorRef& out, const AttentionOptions& options) {
  run(executor, PackedAttention{{q, k, v, out, options}, q_offsets, kv_offsets});
}

void attention_paged(const Executor& executor, const TensorRef& q, const TensorRef& k_pages,
                     const TensorRef& v_pages, const TensorRef& page_table,
                     const TensorRef& kv_lengths, const MutableTensorRef& out,
                     const AttentionOptions& options) {
  run(executor, PagedAttention{{q, k_pages, v_pages, out, options}, page_table, kv_lengths});
}

Descriptions describe_attention() { return describe<Attention, PackedAttention, PagedAttention>(); }

}  // namespace quern::detail
