// Greedy generation. The prompt is one step, and each token after it another. Token ids stay on the
// device, where one step's argmax writes what the next one's gather reads, so the host never waits.
#pragma once

#include <cmath>
#include <cstddef>
#include <fstream>
#include <numeric>
#include <stdexcept>
#include <utility>
#include <vector>

#include <Kokkos_Core.hpp>

#include <quern/quern.hpp>

#include "common/arena.hpp"
#include "common/cache.hpp"
#include "common/graph.hpp"

namespace examples {

template <class Model>
class Generator {
 public:
  /// With room for `length` tokens, of a model that knows `vocabulary`.
  Generator(const Model& model, std::size_t vocabulary, std::size_t length)
      : model_(model),
        ids_("ids", length),
        naturals_("naturals", length + 1),
        logits_("logits", vocabulary),
        logit_sums_("logit sums", vocabulary) {
    std::vector<int> naturals(naturals_.size());
    std::iota(naturals.begin(), naturals.end(), 0);
    upload(naturals, naturals_);

    const Work one_token = [this] { step({token_, part(cursor_, 0, 1), part(cursor_, 1, 1)}); };
    one_token();  // loads the kernels
    next_token_ = captured(one_token);
  }

  Generator(const Generator&) = delete;
  Generator& operator=(const Generator&) = delete;

  /// Returns the prompt and `count` more tokens. If `record` is open, it gets each one's logits.
  std::vector<int> generate(const std::vector<int>& prompt, std::size_t count,
                            std::ofstream& record) const {
    const std::size_t given = prompt.size();
    upload(prompt, part(ids_, 0, given));
    Kokkos::deep_copy(Space(), logit_sums_, 0.0F);
    model_.cache().clear();

    for (std::size_t length = given; length < given + count; ++length) {
      if (length == given) {
        step({part(ids_, 0, given), part(naturals_, 0, given), part(naturals_, given, 1)});
      } else {
        Kokkos::deep_copy(Space(), cursor_, part(naturals_, length - 1, 2));
        next_token_();
      }
      Kokkos::deep_copy(Space(), part(ids_, length, 1), token_);
      if (record.is_open()) write_logits(record);
    }

    for (const float sum : download(logit_sums_)) {
      if (std::isnan(sum)) throw std::runtime_error("the weights give NaN logits");
    }
    return download(part(ids_, 0, given + count));
  }

 private:
  static Vector<int> part(const Vector<int>& all, std::size_t first, std::size_t count) {
    return Kokkos::subview(all, std::pair(first, first + count));
  }

  void step(const Tokens& tokens) const {
    model_.predict(tokens, logits_);
    quern::argmax(Space(), logits_, token_);
    quern::axpby(Space(), 1, logits_, 1, logit_sums_);
  }

  void write_logits(std::ofstream& record) const {
    const std::vector<float> logits = download(logits_);
    record.write(reinterpret_cast<const char*>(logits.data()),
                 static_cast<std::streamsize>(logits.size() * sizeof(float)));
  }

  const Model& model_;
  Vector<int> ids_;
  Vector<int> naturals_;             ///< 0, 1, 2 and so on: every position and length
  Vector<int> token_{"token", 1};    ///< the latest
  Vector<int> cursor_{"cursor", 2};  ///< its position, and the length with it
  Vector<float> logits_;
  Vector<float> logit_sums_;  ///< over the steps, so that a NaN in any shows at the end
  Work next_token_;
};

}  // namespace examples
