// What a back end provides. The files of backends/portable state what each member must do.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <type_traits>

#include "core/base/allocator.hpp"
#include "core/base/mailbox.hpp"
#include "core/base/team.hpp"

namespace quern::detail {

/// All that a formula may call, on a number or on a SIMD vector `V` of them.
template <class Math, class V>
concept Arithmetic = requires(V x) {
  { Math::exp2(x) } -> std::same_as<V>;
  { Math::log(x) } -> std::same_as<V>;
  { Math::tanh(x) } -> std::same_as<V>;
  { Math::abs(x) } -> std::same_as<V>;
  { Math::max(x, x) } -> std::same_as<V>;
  { Math::reciprocal(x) } -> std::same_as<V>;
  { Math::rsqrt(x) } -> std::same_as<V>;
  { Math::quotient(x, x) } -> std::same_as<V>;
  { Math::multiply_add(x, x, x) } -> std::same_as<V>;
  { Math::somewhere(x < 0) } -> std::same_as<bool>;
};

template <class Backend>
concept HasConversions = requires(float x, float16 narrow) {
  { Backend::widen(narrow) } -> std::same_as<float>;
  { Backend::template narrow_pair<float16>(x, x) } -> std::same_as<std::uint32_t>;
};

template <class Backend>
concept HasSubgroups = requires(float x, int lane) {
  requires Backend::subgroup_width >= 1;
  { Backend::shuffle(x, lane) } -> std::same_as<float>;
  { Backend::shuffle_xor(x, lane) } -> std::same_as<float>;
  { Backend::any(true) } -> std::same_as<bool>;
  { Backend::ballot(true) } -> std::same_as<std::uint64_t>;
  Backend::subgroup_barrier();
  { Backend::afresh(lane) } -> std::same_as<int>;
};

template <class Backend>
concept HasClusters = requires(Mailbox mailbox, int number, float* own) {
  { Backend::has_clusters } -> std::convertible_to<bool>;
  Backend::open(mailbox, number, number);
  Backend::send(mailbox, number, own, *own);
  Backend::receive(mailbox);
};

template <class Backend>
concept HasTransfers = requires(float* target, const float* source, Pack<float, 4> pack, int* count,
                                unsigned* bits) {
  typename Backend::template Tile<float, 8, 32>;
  { Backend::staging_transposes } -> std::convertible_to<bool>;
  { Backend::template load<4>(source) } -> std::same_as<Pack<float, 4>>;
  Backend::store(target, pack);
  Backend::store_global(target, pack);
  { Backend::step(source, 1) } -> std::same_as<const float*>;
  { Backend::fetch_add(count, 1) } -> std::same_as<int>;
  { Backend::fetch_xor(bits, 1U) } -> std::same_as<unsigned>;
  Backend::prefetch(source);
  Backend::stage(target, source, 4);
  Backend::stage_element(true, target, source);
  Backend::commit_staging();
  Backend::template await_staging<0>();
};

/// Stands for any kernel.
struct SomeKernel {
  static constexpr int threads = 1;
  static constexpr int resident_teams = 1;
  struct Scratch {};
};

template <class Backend, class Space>
concept Launches = requires(const Space& exec, const std::string& label, Index teams) {
  { Backend::runs_on_host } -> std::convertible_to<bool>;
  { Backend::processors(exec) } -> std::same_as<int>;
  { Backend::most_scratch(exec) } -> std::same_as<Index>;
  { Backend::largest_scratch(exec) } -> std::same_as<Index>;
  { Backend::largest_cluster(exec) } -> std::same_as<int>;
  { Backend::allocator_of(exec) } -> std::derived_from<Allocator>;
  Backend::launch(exec, label, teams, SomeKernel{});
};

template <class Backend, class Space>
concept BackendOn = Arithmetic<Backend, float> && Arithmetic<Backend, double> &&
    HasConversions<Backend> && HasSubgroups<Backend> && HasClusters<Backend> &&
    HasTransfers<Backend> && Launches<Backend, Space> && requires {
  typename Backend::template Atom<float, AtomKind::plain>;
  typename Backend::template Tuning<float>;
};

}  // namespace quern::detail
