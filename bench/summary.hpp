// The tables that follow Google Benchmark's own output.
#pragma once

#include <ostream>
#include <string>

#include <quern/dims.hpp>
#include <quern/element_type.hpp>

namespace quern::bench {

/// The operation's name for softmax's sweep of row lengths, which has a table of its own.
inline constexpr const char* length_sweep = "softmax_lengths";

struct Result {
  std::string operation;
  std::string work;
  ElementType type = ElementType::float32;
  Index row_length = 0;  ///< of the output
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

/// In Markdown: each operation beside its peers, softmax's schedules beside each other, and the
/// sweep of row lengths.
void print_summary(std::ostream& out);

}  // namespace quern::bench
