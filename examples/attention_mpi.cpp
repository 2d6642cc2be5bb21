// Attention over keys that are spread across MPI ranks. Each rank attends to its own, and then all
// merge the outputs by their log-sum-exps. Only those travel, however many keys there are.
#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <tuple>

#include <Kokkos_Core.hpp>
#include <mpi.h>

#include <quern/quern.hpp>

namespace {

using quern::Index;
using Space = std::tuple_element_t<0, quern::WithSpaces<std::tuple>>;

template <class Data>
using Array = Kokkos::View<Data, Kokkos::LayoutRight, Space>;

constexpr int heads = 8;
constexpr int key_heads = 2;
constexpr int queries = 4;
constexpr int dim = 64;

struct Result {
  Array<float***> out{"out", heads, queries, dim};
  Array<float**> lse{"lse", heads, queries};
};

template <class View>
auto on_host(const View& view) {
  return Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), view);
}

/// `[count, tokens, dim]` for the tokens from `first` up to `end`. A token is the same on any rank.
Array<float***> make_tokens(double frequency, int count, Index first, Index end) {
  const Array<float***> tokens("tokens", count, end - first, dim);
  const auto host = Kokkos::create_mirror_view(tokens);
  for (Index element = 0; element < (end - first) * count * dim; ++element) {
    const auto phase = static_cast<double>(first * count * dim + element);
    host(element / dim % count, element / dim / count, element % dim) =
        static_cast<float>(2 * std::sin(frequency * phase * std::sqrt(phase)));
  }
  Kokkos::deep_copy(tokens, host);
  return tokens;
}

/// To the keys from `first` up to `end`. Without any, the log-sum-exp is -inf.
Result attend(Index first, Index end) {
  const auto q = make_tokens(1, heads, 0, queries);
  const auto k = make_tokens(2, key_heads, first, end);
  const auto v = make_tokens(3, key_heads, first, end);
  Result result;
  quern::attention(q, k, v, result.out, {.lse = result.lse});
  Space().fence();  // before the inputs are freed
  return result;
}

/// Stacks every rank's `own` in `all`. An MPI that takes a GPU's pointers would need no copies.
template <class Own, class All>
void gather(const Own& own, const All& all) {
  const auto sent = on_host(own);
  const auto received = Kokkos::create_mirror_view(all);
  const auto count = static_cast<int>(sent.size());
  MPI_Allgather(sent.data(), count, MPI_FLOAT, received.data(), count, MPI_FLOAT, MPI_COMM_WORLD);
  Kokkos::deep_copy(all, received);
}

Result attend_together(Index keys, int rank, int ranks) {
  const Result own = attend(keys * rank / ranks, keys * (rank + 1) / ranks);
  const Array<float****> outs("outs", ranks, heads, queries, dim);
  const Array<float***> lses("lses", ranks, heads, queries);
  gather(own.out, outs);
  gather(own.lse, lses);
  Result merged;
  quern::merge_attention(outs, lses, merged.out, {.lse = merged.lse});
  Space().fence();
  return merged;
}

/// Prints how far the two are apart, and says whether that is only rounding.
template <class View>
bool agree(const char* name, const View& merged, const View& alone) {
  const auto a = on_host(merged);
  const auto b = on_host(alone);
  double norm = 0;
  double distance = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    norm = std::hypot(norm, a.data()[i]);
    distance = std::hypot(distance, a.data()[i] - b.data()[i]);
  }
  std::printf("%s: norm %.6f, %.1e from that of a single rank\n", name, norm, distance);
  return distance <= 1e-5 * norm;
}

int run(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  const std::string_view word = argc > 1 ? argv[1] : "10001";
  const char* const end = word.data() + word.size();
  int keys = 0;
  if (argc > 2 || std::from_chars(word.data(), word.data() + word.size(), keys).ptr != end ||
      keys < 1) {
    if (rank == 0) std::fputs("usage: quern_attention_mpi [KEYS], with at least 1 key\n", stderr);
    return EXIT_FAILURE;
  }

  const Result merged = attend_together(keys, rank, ranks);
  if (rank != 0) return EXIT_SUCCESS;
  std::printf("%d keys on %d ranks, on %s\n", keys, ranks, Space::name());
  const Result alone = attend(0, keys);
  const bool outs_agree = agree("out", merged.out, alone.out);
  return agree("lse", merged.lse, alone.lse) && outs_agree ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace

int main(int argc, char** argv) {
  int threading = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threading);
  const int status = run(argc, argv);
  MPI_Finalize();
  return status;
}
