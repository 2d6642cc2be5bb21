#include "core/model/errors.hpp"

namespace quern::detail::model {

void print(std::ostream& stream, Quoted text) {
  constexpr std::size_t longest = 200;
  constexpr std::string_view digits = "0123456789abcdef";
  stream << '"';
  for (const unsigned char byte : text.name.substr(0, longest)) {
    if (byte < ' ' || byte > '~' || byte == '"' || byte == '\\') {
      stream << "\\x" << digits[byte / 16] << digits[byte % 16];
    } else {
      stream << byte;
    }
  }
  stream << (text.name.size() > longest ? "\"..." : "\"");
}

void print(std::ostream& stream, const Dims& dims) {
  stream << '[';
  for (int dim = 0; dim < dims.size(); ++dim) stream << (dim > 0 ? ", " : "") << dims[dim];
  stream << ']';
}

}  // namespace quern::detail::model
