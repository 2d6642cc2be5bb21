#include "bench/summary.hpp"

#include <algorithm>
#include <iomanip>
#include <sstream>
#include <string_view>
#include <vector>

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
  print_head(out, {"Work", "quern, us", "GB/s", "Of a copy's", "GFLOP/s", "Plain Kokkos, us",
                   "cuBLAS, us"});
  for (const Row& row : rows()) {
    const Result* ours = find(row, "quern");
    if (ours == nullptr || !ours->right) continue;
    const Result* copy = fastest(row, true);
    const Result* plain = find(row, "plain");
    const double bandwidth = ours->bytes / ours->seconds;
    print_line(
        out, {ours->operation + " " + ours->work, microseconds(ours), number(bandwidth / 1e9, 0),
              copy == nullptr ? "" : number(100 * bandwidth * copy->seconds / copy->bytes, 0) + "%",
              number(ours->flops / ours->seconds / 1e9, 0),
              microseconds(plain == nullptr ? find(row, "coalesced") : plain),
              microseconds(find(row, "cuBLAS"))});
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
  if (rows().empty()) return;
  print_operations(out);
  print_softmax_schedules(out);
}

}  // namespace quern::bench
