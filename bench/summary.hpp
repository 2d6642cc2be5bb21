// The tables that follow Google Benchmark's own output.
#pragma once

#include <ostream>
#include <string>

namespace quern::bench {

struct Result {
  std::string operation;
  std::string work;
  std::string contender;
  bool is_copy = false;
  bool right = false;
  double seconds = 0;  ///< the mean of one call
  double bytes = 0;
  double flops = 0;
};

/// Keeps the result, in place of an earlier one of the same benchmark.
void record(const Result& result);

bool all_right();

/// In Markdown: each operation beside its peers, and softmax's schedules beside each other.
void print_summary(std::ostream& out);

}  // namespace quern::bench
