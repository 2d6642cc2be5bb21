// What can be said against a call from its arguments' types alone. References pass: their rank,
// type and memory are checked when the call runs.
#pragma once

#include <Kokkos_Core.hpp>

#include <quern/detail/execution.hpp>
#include <quern/tensor_ref.hpp>

namespace quern::detail {

/// Stands for the execution space in the checks of `quern::reference`.
using ReferenceSpace = Kokkos::DefaultHostExecutionSpace;

template <class... Tensors>
inline constexpr bool are_views = (Kokkos::is_view_v<Tensors> && ...);

template <class View>
inline constexpr int rank_of = ViewAdapter<View>::rank;

template <class T>
constexpr bool rank_within(int lowest, int highest = max_rank) {
  if constexpr (are_views<T>) {
    return lowest <= rank_of<T> && rank_of<T> <= highest;
  } else {
    return true;
  }
}

template <class A, class B>
constexpr bool same_rank() {
  if constexpr (are_views<A, B>) {
    return rank_of<A> == rank_of<B>;
  } else {
    return true;
  }
}

/// Whether `List` has the rank of a row of `Table` for each of `Indices`.
template <class List, class Table, class Indices>
constexpr bool lists_rows_of() {
  if constexpr (are_views<List, Table, Indices>) {
    return rank_of<Table> > 0 && rank_of<List> == rank_of<Indices> + rank_of<Table> - 1;
  } else {
    return true;
  }
}

template <class A, class B>
constexpr bool same_type() {
  if constexpr (are_views<A, B>) {
    return ViewAdapter<A>::type == ViewAdapter<B>::type;
  } else {
    return true;
  }
}

template <class X, class Y>
constexpr bool widens_to_float() {
  if constexpr (are_views<X, Y>) {
    constexpr auto from = ViewAdapter<X>::type;
    return ViewAdapter<Y>::type == ElementType::float32 &&
           (from == ElementType::float16 || from == ElementType::bfloat16);
  } else {
    return false;
  }
}

template <class Exec, class View>
constexpr void check_reach() {
  if constexpr (Kokkos::is_execution_space_v<Exec>) {
    static_assert(Kokkos::SpaceAccessibility<Exec, typename View::memory_space>::accessible,
                  "quern: the execution space cannot reach this View's memory space");
  }
}

template <class Exec, class T, class... Others>
constexpr void check_data() {
  if constexpr (are_views<T>) {
    using View = ViewAdapter<T>;
    static_assert(View::type.has_value() && is_floating(*View::type),
                  "quern: elements must be double, float, quern::float16 or quern::bfloat16");
    check_reach<Exec, T>();
    static_assert((same_type<T, Others>() && ...),
                  "quern: the tensors of a call must have one element type");
  }
  if constexpr (sizeof...(Others) > 0) check_data<Exec, Others...>();
}

template <class Exec, class T>
constexpr void check_integers() {
  if constexpr (are_views<T>) {
    constexpr auto type = ViewAdapter<T>::type;
    static_assert(type == ElementType::int32 || type == ElementType::int64,
                  "quern: indices and positions must be 32- or 64-bit integers");
    check_reach<Exec, T>();
  }
}

template <class Output>
constexpr void check_writable() {
  static_assert(is_writable<Output>(), "quern: the output is read-only");
}

/// The checks that all operations share.
template <class Exec, class Output, class... Inputs>
constexpr void check_tensors() {
  check_writable<Output>();
  check_data<Exec, Output, Inputs...>();
}

/// The same where the output may also be float beside 16-bit inputs.
template <class Exec, class Output, class... Inputs>
constexpr void check_widening_tensors() {
  if constexpr ((widens_to_float<Inputs, Output>() || ...)) {
    check_tensors<Exec, Output>();
    check_data<Exec, Inputs...>();
  } else {
    check_tensors<Exec, Output, Inputs...>();
  }
}

}  // namespace quern::detail
