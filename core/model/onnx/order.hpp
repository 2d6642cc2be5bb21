// Which of a file's nodes count, and in what order.
#pragma once

#include <string>

#include "core/model/onnx/file.hpp"

namespace quern::detail::model::onnx {

/// How an error names it.
std::string title_of(const Node& node);

bool is_standard(const Node& node);

/// Makes each Constant an initializer, and each masked assignment one node. Then it keeps the nodes
/// that the outputs need, each after those that it reads. Throws for a cycle, and for a name that
/// nothing gives or that is given twice.
void put_in_order(File& file);

}  // namespace quern::detail::model::onnx
