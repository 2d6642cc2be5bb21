#include "bench/summary.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <iomanip>
#include <map>
#include <set>
#include <sstream>
#include <string_view>
#include <utility>
#include <vector>

#include "bench/space.hpp"

namespace quern::bench {
namespace {

/// One contest's results.
using Row = std::vector<Result>;

std::vector<Row>& rows() {
  static std::vector<Row> kept;
  return kept;
}

const Result* find(const Row& row, std::string_view contender) {
  const auto found = std::ranges::find(row, contender, &Result::contender);
  return found == row.end() ? nullptr : &*found;
}

/// The fastest right result among the copies, or among the others.
const Result* fastest(const Row& row, bool copies) {
  const Result* best = nullptr;
  for (const Result& result : row) {
    if (!result.right || result.is_copy != copies) continue;
    if (best == nullptr || result.seconds < best->seconds) best = &result;
  }
  return best;
}

std::string number(double value, int decimals = 1) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(decimals) << value;
  return text.str();
}

std::string microseconds(const Result* result) {
  if (result == nullptr) return "";
  return result->right ? number(result->seconds * 1e6) : "WRONG";
}

double bandwidth_of(const Result& result) { return result.bytes / result.seconds; }

std::string share(const Result& result, const Result* copy) {
  if (!result.right) return "WRONG";
  if (copy == nullptr) return "";
  return number(100 * bandwidth_of(result) / bandwidth_of(*copy), 0).append("%");
}

void print_line(std::ostream& out, const std::vector<std::string>& cells) {
  for (const std::string& cell : cells) out << "| " << cell << ' ';
  out << "|\n";
}

void print_head(std::ostream& out, const std::vector<std::string>& titles) {
  out << '\n';
  print_line(out, titles);
  print_line(out, std::vector<std::string>(titles.size(), "---"));
}

void print_operations(std::ostream& out) {
  const std::string blas = on_gpu ? "cuBLAS" : "OpenBLAS";
  bool first = true;
  for (const Row& row : rows()) {
    const Result* ours = find(row, "quern");
    if (ours == nullptr || !ours->right || ours->operation == length_sweep) continue;
    if (std::exchange(first, false)) {
      print_head(out, {"Work", "quern, us", "GB/s", "Of a copy's", "GFLOP/s", "Plain Kokkos, us",
                       blas + ", us"});
    }
    const Result* plain = find(row, "plain");
    print_line(out, {ours->operation + " " + ours->work, microseconds(ours),
                     number(bandwidth_of(*ours) / 1e9, 0), share(*ours, fastest(row, true)),
                     number(ours->flops / ours->seconds / 1e9, 0),
                     microseconds(plain == nullptr ? find(row, "coalesced") : plain),
                     microseconds(find(row, blas))});
  }
}

void print_softmax_schedules(std::ostream& out) {
  const std::vector<std::string> schedules{"naive", "tiled multi-pass", "coalesced", "quern"};
  bool first = true;
  for (const Row& row : rows()) {
    const Result* winner = fastest(row, false);
    if (find(row, "naive") == nullptr || winner == nullptr) continue;
    std::vector<std::string> titles{"Softmax"};
    std::vector<std::string> cells{winner->work};
    for (const std::string& schedule : schedules) {
      titles.push_back(schedule + ", us");
      cells.push_back(microseconds(find(row, schedule)));
    }
    titles.insert(titles.end(), {"Correct", "Winner"});
    cells.insert(cells.end(),
                 {std::ranges::all_of(row, &Result::right) ? "all" : "NOT all", winner->contender});
    if (first) print_head(out, titles);
    first = false;
    print_line(out, cells);
  }
}

/// One element type's part of the sweep of row lengths.
struct Sweep {
  const Result* copy = nullptr;
  std::map<Index, const Result*> by_length;

  /// Without a copy to compare with, the time.
  std::string cell(Index length) const {
    const auto found = by_length.find(length);
    if (found == by_length.end()) return "";
    const Result* result = found->second;
    return copy == nullptr ? microseconds(result).append(" us") : share(*result, copy);
  }

  Index slowest_length() const {
    const auto speed = [](const auto& entry) -> double {
      return entry.second->right ? bandwidth_of(*entry.second) : 0;
    };
    return std::ranges::min_element(by_length, {}, speed)->first;
  }
};

std::map<ElementType, Sweep> sweeps() {
  std::map<ElementType, Sweep> found;
  for (const Row& row : rows()) {
    if (row[0].operation != length_sweep) continue;
    Sweep& sweep = found[row[0].type];
    if (const Result* copy = fastest(row, true)) sweep.copy = copy;
    if (const Result* ours = find(row, "quern")) sweep.by_length[ours->row_length] = ours;
  }
  std::erase_if(found, [](const auto& entry) { return entry.second.by_length.empty(); });
  return found;
}

/// Shares of a copy's bandwidth, with a line for each power of two and its neighbours.
void print_length_sweep(std::ostream& out) {
  const std::map<ElementType, Sweep> by_type = sweeps();
  if (by_type.empty()) return;
  std::vector<std::string> titles{"Softmax's row length, n"};
  std::set<Index> powers;
  for (const auto& [type, sweep] : by_type) {
    for (const char* length : {", n - 1", ", n", ", n + 1"}) {
      titles.push_back(std::string(name_of(type)).append(length));
    }
    for (const auto& entry : sweep.by_length) {
      powers.insert(
          static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(entry.first + 1))));
    }
  }
  print_head(out, titles);
  for (const Index power : powers) {
    std::vector<std::string> cells{std::to_string(power)};
    for (const auto& [type, sweep] : by_type) {
      for (const Index length : {power - 1, power, power + 1}) cells.push_back(sweep.cell(length));
    }
    print_line(out, cells);
  }
  out << '\n';
  for (const auto& [type, sweep] : by_type) {
    const Index length = sweep.slowest_length();
    out << "- " << name_of(type) << ": the lowest is " << sweep.cell(length) << ", at length "
        << length;
    if (sweep.copy != nullptr) {
      out << "; a copy moves " << number(bandwidth_of(*sweep.copy) / 1e9, 0) << " GB/s";
    }
    out << ".\n";
  }
}

}  // namespace

void record(const Result& result) {
  auto row = std::ranges::find_if(rows(), [&](const Row& other) {
    return other[0].operation == result.operation && other[0].work == result.work;
  });
  if (row == rows().end()) row = rows().emplace(row);
  std::erase_if(*row, [&](const Result& old) { return old.contender == result.contender; });
  row->push_back(result);
}

bool all_right() {
  return std::ranges::all_of(
      rows(), [](const Row& row) { return std::ranges::all_of(row, &Result::right); });
}

void print_summary(std::ostream& out) {
  print_operations(out);
  print_softmax_schedules(out);
  print_length_sweep(out);
}

}  // namespace quern::bench
