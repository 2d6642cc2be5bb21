// The compiled library behind the public templates. Each function checks its arguments.
#pragma once

#include <variant>

#include <quern/config.hpp>
#include <quern/detail/basic_tensor_ref.hpp>
#include <quern/gradients.hpp>
#include <quern/options.hpp>

namespace quern::detail {

template <class... Spaces>
using PointerToOneOf = std::variant<const Spaces*...>;

/// The caller's execution-space instance, of any space that the library was built for.
struct Executor {
  WithSpaces<PointerToOneOf> instance;
  Memory memory;  ///< `host` or `device`: what it reaches, besides `shared`
};

void axpby(const Executor& executor, double alpha, const TensorRef& x, double beta,
           const MutableTensorRef& y);
void copy(const Executor& executor, const TensorRef& x, const MutableTensorRef& y);
void activate(const Executor& executor, const TensorRef& x, const MutableTensorRef& y,
              Activation activation);
void gate(const Executor& executor, const TensorRef& x, const TensorRef& g,
          const MutableTensorRef& y, Activation activation);
void rope(const Executor& executor, const TensorRef& x, const TensorRef& positions,
          const MutableTensorRef& y, const RopeOptions& options);
void gather(const Executor& executor, const TensorRef& x, const TensorRef& indices,
            const MutableTensorRef& y);
void scatter_add(const Executor& executor, const TensorRef& x, const TensorRef& indices,
                 const MutableTensorRef& y);
void reduce(const Executor& executor, Reduction reduction, const TensorRef& x,
            const MutableTensorRef& y, const ReduceOptions& options);
void cross_entropy(const Executor& executor, const TensorRef& logits, const TensorRef& targets,
                   const MutableTensorRef& losses, const CrossEntropyOptions& options);
void softmax(const Executor& executor, const TensorRef& x, const MutableTensorRef& y,
             const SoftmaxOptions& options);
void log_softmax(const Executor& executor, const TensorRef& x, const MutableTensorRef& y,
                 const SoftmaxOptions& options);
void layer_norm(const Executor& executor, const TensorRef& x, const MutableTensorRef& y,
                const NormOptions& options);
void rms_norm(const Executor& executor, const TensorRef& x, const MutableTensorRef& y,
              const NormOptions& options);
void transpose(const Executor& executor, const TensorRef& x, const MutableTensorRef& y);
void permute(const Executor& executor, const TensorRef& x, const MutableTensorRef& y,
             const Dims& order);
void matmul(const Executor& executor, const TensorRef& a, const TensorRef& b,
            const MutableTensorRef& c, const MatmulOptions& options);
void attention(const Executor& executor, const TensorRef& q, const TensorRef& k, const TensorRef& v,
               const MutableTensorRef& out, const AttentionOptions& options);
void attention_varlen(const Executor& executor, const TensorRef& q, const TensorRef& k,
                      const TensorRef& v, const TensorRef& q_offsets, const TensorRef& kv_offsets,
                      const MutableTensorRef& out, const AttentionOptions& options);
void attention_paged(const Executor& executor, const TensorRef& q, const TensorRef& k_pages,
                     const TensorRef& v_pages, const TensorRef& page_table,
                     const TensorRef& kv_lengths, const MutableTensorRef& out,
                     const AttentionOptions& options);
void merge_attention(const Executor& executor, const TensorRef& partial_outs,
                     const TensorRef& partial_lses, const MutableTensorRef& out,
                     const MergeOptions& options);

void activate_backward(const Executor& executor, const TensorRef& grad_y, const TensorRef& x,
                       const Gradients& gradients, Activation activation);
void gate_backward(const Executor& executor, const TensorRef& grad_y, const TensorRef& x,
                   const TensorRef& g, const GateGradients& gradients, Activation activation);
void rope_backward(const Executor& executor, const TensorRef& grad_y, const TensorRef& positions,
                   const Gradients& gradients, const RopeOptions& options);
void gather_backward(const Executor& executor, const TensorRef& grad_y, const TensorRef& indices,
                     const Gradients& gradients);
void scatter_add_backward(const Executor& executor, const TensorRef& grad_y,
                          const TensorRef& indices, const Gradients& gradients);
void sum_backward(const Executor& executor, const TensorRef& grad_y, const Gradients& gradients,
                  const ReduceOptions& options);
void mean_backward(const Executor& executor, const TensorRef& grad_y, const Gradients& gradients,
                   const ReduceOptions& options);
void max_backward(const Executor& executor, const TensorRef& grad_y, const TensorRef& x,
                  const TensorRef& y, const Gradients& gradients, const ReduceOptions& options);
void cross_entropy_backward(const Executor& executor, const TensorRef& grad_losses,
                            const TensorRef& logits, const TensorRef& targets,
                            const CrossEntropyGradients& gradients,
                            const CrossEntropyOptions& options);
void softmax_backward(const Executor& executor, const TensorRef& grad_y, const TensorRef& x,
                      const SoftmaxGradients& gradients, const SoftmaxOptions& options);
void log_softmax_backward(const Executor& executor, const TensorRef& grad_y, const TensorRef& x,
                          const SoftmaxGradients& gradients, const SoftmaxOptions& options);
void layer_norm_backward(const Executor& executor, const Upstream& upstream, const TensorRef& x,
                         const NormGradients& gradients, const NormOptions& options);
void rms_norm_backward(const Executor& executor, const Upstream& upstream, const TensorRef& x,
                       const NormGradients& gradients, const NormOptions& options);
void matmul_backward(const Executor& executor, const TensorRef& grad_c, const TensorRef& a,
                     const TensorRef& b, const MatmulGradients& gradients,
                     const MatmulOptions& options);
void merge_attention_backward(const Executor& executor, const Upstream& upstream,
                              const TensorRef& partial_outs, const TensorRef& partial_lses,
                              const MergeGradients& gradients);
void attention_backward(const Executor& executor, const Upstream& upstream, const TensorRef& q,
                        const TensorRef& k, const TensorRef& v, const TensorRef& out,
                        const AttentionGradients& gradients, const AttentionOptions& options);
void attention_double_backward(const Executor& executor, const AttentionTangents& tangents,
                               const Upstream& upstream, const TensorRef& q, const TensorRef& k,
                               const TensorRef& v, const AttentionSecondGradients& gradients,
                               const AttentionOptions& options);
void attention_varlen_backward(const Executor& executor, const Upstream& upstream,
                               const TensorRef& q, const TensorRef& k, const TensorRef& v,
                               const TensorRef& q_offsets, const TensorRef& kv_offsets,
                               const TensorRef& out, const AttentionGradients& gradients,
                               const AttentionOptions& options);
void attention_varlen_double_backward(const Executor& executor, const AttentionTangents& tangents,
                                      const Upstream& upstream, const TensorRef& q,
                                      const TensorRef& k, const TensorRef& v,
                                      const TensorRef& q_offsets, const TensorRef& kv_offsets,
                                      const AttentionSecondGradients& gradients,
                                      const AttentionOptions& options);

void reference_axpby(double alpha, const TensorRef& x, double beta, const MutableTensorRef& y);
void reference_copy(const TensorRef& x, const MutableTensorRef& y);
void reference_activate(const TensorRef& x, const MutableTensorRef& y, Activation activation);
void reference_gate(const TensorRef& x, const TensorRef& g, const MutableTensorRef& y,
                    Activation activation);
void reference_rope(const TensorRef& x, const TensorRef& positions, const MutableTensorRef& y,
                    const RopeOptions& options);
void reference_gather(const TensorRef& x, const TensorRef& indices, const MutableTensorRef& y);
void reference_scatter_add(const TensorRef& x, const TensorRef& indices, const MutableTensorRef& y);
void reference_reduce(Reduction reduction, const TensorRef& x, const MutableTensorRef& y,
                      const ReduceOptions& options);
void reference_cross_entropy(const TensorRef& logits, const TensorRef& targets,
                             const MutableTensorRef& losses, const CrossEntropyOptions& options);
void reference_softmax(const TensorRef& x, const MutableTensorRef& y,
                       const SoftmaxOptions& options);
void reference_log_softmax(const TensorRef& x, const MutableTensorRef& y,
                           const SoftmaxOptions& options);
void reference_layer_norm(const TensorRef& x, const MutableTensorRef& y,
                          const NormOptions& options);
void reference_rms_norm(const TensorRef& x, const MutableTensorRef& y, const NormOptions& options);
void reference_transpose(const TensorRef& x, const MutableTensorRef& y);
void reference_permute(const TensorRef& x, const MutableTensorRef& y, const Dims& order);
void reference_matmul(const TensorRef& a, const TensorRef& b, const MutableTensorRef& c,
                      const MatmulOptions& options);
void reference_attention(const TensorRef& q, const TensorRef& k, const TensorRef& v,
                         const MutableTensorRef& out, const AttentionOptions& options);
void reference_attention_varlen(const TensorRef& q, const TensorRef& k, const TensorRef& v,
                                const TensorRef& q_offsets, const TensorRef& kv_offsets,
                                const MutableTensorRef& out, const AttentionOptions& options);
void reference_attention_paged(const TensorRef& q, const TensorRef& k_pages,
                               const TensorRef& v_pages, const TensorRef& page_table,
                               const TensorRef& kv_lengths, const MutableTensorRef& out,
                               const AttentionOptions& options);
void reference_merge_attention(const TensorRef& partial_outs, const TensorRef& partial_lses,
                               const MutableTensorRef& out, const MergeOptions& options);

void reference_activate_backward(const TensorRef& grad_y, const TensorRef& x,
                                 const Gradients& gradients, Activation activation);
void reference_gate_backward(const TensorRef& grad_y, const TensorRef& x, const TensorRef& g,
                             const GateGradients& gradients, Activation activation);
void reference_rope_backward(const TensorRef& grad_y, const TensorRef& positions,
                             const Gradients& gradients, const RopeOptions& options);
void reference_gather_backward(const TensorRef& grad_y, const TensorRef& indices,
                               const Gradients& gradients);
void reference_scatter_add_backward(const TensorRef& grad_y, const TensorRef& indices,
                                    const Gradients& gradients);
void reference_sum_backward(const TensorRef& grad_y, const Gradients& gradients,
                            const ReduceOptions& options);
void reference_mean_backward(const TensorRef& grad_y, const Gradients& gradients,
                             const ReduceOptions& options);
void reference_max_backward(const TensorRef& grad_y, const TensorRef& x, const TensorRef& y,
                            const Gradients& gradients, const ReduceOptions& options);
void reference_cross_entropy_backward(const TensorRef& grad_losses, const TensorRef& logits,
                                      const TensorRef& targets,
                                      const CrossEntropyGradients& gradients,
                                      const CrossEntropyOptions& options);
void reference_softmax_backward(const TensorRef& grad_y, const TensorRef& x,
                                const SoftmaxGradients& gradients, const SoftmaxOptions& options);
void reference_log_softmax_backward(const TensorRef& grad_y, const TensorRef& x,
                                    const SoftmaxGradients& gradients,
                                    const SoftmaxOptions& options);
void reference_layer_norm_backward(const Upstream& upstream, const TensorRef& x,
                                   const NormGradients& gradients, const NormOptions& options);
void reference_rms_norm_backward(const Upstream& upstream, const TensorRef& x,
                                 const NormGradients& gradients, const NormOptions& options);
void reference_matmul_backward(const TensorRef& grad_c, const TensorRef& a, const TensorRef& b,
                               const MatmulGradients& gradients, const MatmulOptions& options);
void reference_merge_attention_backward(const Upstream& upstream, const TensorRef& partial_outs,
                                        const TensorRef& partial_lses,
                                        const MergeGradients& gradients);
void reference_attention_backward(const Upstream& upstream, const TensorRef& q, const TensorRef& k,
                                  const TensorRef& v, const TensorRef& out,
                                  const AttentionGradients& gradients,
                                  const AttentionOptions& options);
void reference_attention_double_backward(const AttentionTangents& tangents,
                                         const Upstream& upstream, const TensorRef& q,
                                         const TensorRef& k, const TensorRef& v,
                                         const AttentionSecondGradients& gradients,
                                         const AttentionOptions& options);
void reference_attention_varlen_backward(const Upstream& upstream, const TensorRef& q,
                                         const TensorRef& k, const TensorRef& v,
                                         const TensorRef& q_offsets, const TensorRef& kv_offsets,
                                         const TensorRef& out, const AttentionGradients& gradients,
                                         const AttentionOptions& options);
void reference_attention_varlen_double_backward(
    const AttentionTangents& tangents, const Upstream& upstream, const TensorRef& q,
    const TensorRef& k, const TensorRef& v, const TensorRef& q_offsets, const TensorRef& kv_offsets,
    const AttentionSecondGradients& gradients, const AttentionOptions& options);

}  // namespace quern::detail
