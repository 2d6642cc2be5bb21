// What is timed: the cases of scoreboard/targets.csv that have a plain Kokkos counterpart, and the
// shapes that the scoreboard does not list.
#include <algorithm>
#include <map>
#include <optional>
#include <regex>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "bench/contests.hpp"
#include "bench/peers.hpp"
#include "bench/space.hpp"

namespace quern::bench {
namespace {

using Type = ElementType;

constexpr const char* targets_csv =
#include "targets.inc"
    ;

/// The cases for this build's device. One with a comma is quoted, and none such has a contest.
std::vector<std::string> listed_cases() {
  const std::regex row(R"((\w+),[^,]*,([^,"]+),.*)");
  std::vector<std::string> names;
  std::istringstream lines(targets_csv);
  for (std::string line; std::getline(lines, line);) {
    std::smatch cells;
    if (std::regex_match(line, cells, row) && cells[1] == (on_gpu ? "cuda" : "cpu"))
      names.push_back(cells[2]);
  }
  return names;
}

/// Square float matrices get every softmax variant, and the others the plain loop.
Contest softmax_with_peers(Type type, const Shape& shape) {
  if (type == Type::float32 && !shape.column_major && shape.extents[0] == shape.extents[1])
    return softmax_contest(type, shape, {naive_softmax(), tiled_softmax(), coalesced_softmax()});
  return softmax_contest(type, shape, {plain_softmax()});
}

/// Nothing where `work`, in the scoreboard's notation, has a size or option that the peers lack.
std::optional<Contest> contest_of(Type type, const std::string& work) {
  std::smatch found;
  const auto is = [&](const char* form) { return std::regex_match(work, found, std::regex(form)); };
  const auto size = [&](int group) -> Index { return std::stoll(found[group]); };
  if (is(R"(axpby (\d+))")) return axpby_contest(type, size(1));
  if (is(R"(softmax (\d+)x(\d+) dim=-?1( LayoutLeft)?)"))
    return softmax_with_peers(type, {{size(1), size(2)}, found[3].matched});
  if (is(R"(softmax (\d+)x(\d+) dim=0)"))  // along the rows of the transpose
    return softmax_with_peers(type, {{size(2), size(1)}, true});
  if (is(R"(layer_norm (\d+)x(\d+))")) return layer_norm_contest(type, size(1), size(2));
  if (is(R"(rms_norm (\d+)x(\d+))")) return rms_norm_contest(type, size(1), size(2));
  if (is(R"(transpose (\d+)x(\d+))")) return transpose_contest(type, size(1), size(2));
  if (is(R"(matmul m(\d+) n(\d+) k(\d+)( LayoutLeft)?)"))
    return matmul_contest(type, size(1), size(2), size(3), found[4].matched);
  if (is(R"(attention b(\d+) h(\d+)/\2 q(\d+) k\3 d(\d+)( causal)?)") &&
      size(4) <= plain_attention_max_dim)
    return attention_contest(type, {size(1), size(2), size(3), size(4)}, found[5].matched);
  return std::nullopt;
}

/// Of a case such as `softmax f32 4096x4096 dim=-1`, whose sizes and options describe it.
std::optional<Contest> contest_of(const std::string& name) {
  const std::map<std::string, Type> types{{"f64", Type::float64},
                                          {"f32", Type::float32},
                                          {"f16", Type::float16},
                                          {"bf16", Type::bfloat16}};
  std::smatch words;
  if (!std::regex_match(name, words, std::regex(R"((\w+) (\w+) (.*))"))) return std::nullopt;
  std::optional<Contest> contest = contest_of(types.at(words[2]), words.format("$1 $3"));
  if (contest) contest->description = words[3];
  return contest;
}

/// The summary has one row for a name, so a shape that both lists have is timed once.
void add(std::vector<Contest>& all, std::optional<Contest> contest) {
  if (!contest) return;
  const auto is_same = [&](const Contest& other) {
    return other.operation == contest->operation && other.type == contest->type &&
           other.description == contest->description;
  };
  if (std::ranges::none_of(all, is_same)) all.push_back(std::move(*contest));
}

void add_unlisted(std::vector<Contest>& all) {
  if (!on_gpu) {
    for (const char* name :
         {"softmax f32 256x256 dim=-1", "rms_norm f32 4096x768", "matmul bf16 m1024 n1024 k1024"})
      add(all, contest_of(name));
  }
  for (const Type type : {Type::float32, Type::bfloat16}) {
    add(all, transpose_contest(type, slices_for(type, 2), 2));
    add(all, transpose_contest(type, 3, slices_for(type, 3)));
    add(all, permute_contest(type, 256, 64, 64, {0, 2, 3, 1}));  // NCHW to NHWC
    add(all, permute_contest(type, 128, 64, 128, {3, 2, 1, 0}));
    add(all, permute_contest(type, 37, 51, 29, {2, 0, 3, 1}));
    add(all, permute_contest(type, 7, 9, 5, {0, 3, 1, 2}));
  }
  add(all, small_matrices_contest(Type::bfloat16, 32));
  add(all, small_matrices_contest(Type::float64, 16));
  for (const Type type : {Type::float32, Type::bfloat16}) add_length_sweep(all, type);
}

}  // namespace

std::vector<Contest> contests() {
  std::vector<Contest> all;
  for (const std::string& name : listed_cases()) add(all, contest_of(name));
  add_unlisted(all);
  return all;
}

}  // namespace quern::bench
