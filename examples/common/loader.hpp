// Brings a checkpoint's tensors into an arena, and so into its type. Nothing is allocated for a
// tensor until the checkpoint has shown that it holds it.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include <Kokkos_Core.hpp>

#include <quern/quern.hpp>

#include "common/arena.hpp"
#include "common/checkpoint.hpp"
#include "common/files.hpp"

namespace examples {

class Loader {
 public:
  Loader(Checkpoint checkpoint, Arena& arena) : checkpoint_(std::move(checkpoint)), arena_(arena) {}

  bool has(const std::string& name) const { return checkpoint_.has(name); }

  Input tensor(const std::string& name, const Shape& shape) const {
    const StoredTensor& stored = checkpoint_.find(name, shape);
    const Output result = arena_.zeros(shape);
    convert(stored, result);
    return result;
  }

  /// The row-major transpose of a matrix of `rows` and `columns`.
  Input transpose(const std::string& name, std::size_t rows, std::size_t columns) const {
    const StoredTensor& stored = checkpoint_.find(name, {rows, columns});
    const Output result = arena_.zeros({columns, rows});
    convert(stored, quern::transposed(result));
    return result;
  }

  struct Part {
    std::string name;
    std::size_t rows;
  };

  /// One matrix, with the rows of each part in turn.
  Input stack(const std::vector<Part>& parts, std::size_t columns) const {
    std::size_t all_rows = 0;
    for (const auto& [name, rows] : parts)
      all_rows += checkpoint_.find(name, {rows, columns}).shape[0];
    const Output result = arena_.zeros({all_rows, columns});
    quern::Index end = 0;
    for (const auto& [name, rows] : parts) {
      const quern::Index begin = std::exchange(end, end + rows);
      convert(checkpoint_.find(name, {rows, columns}), quern::sliced(result, 0, begin, end));
    }
    return result;
  }

 private:
  static quern::ElementType type_of(const StoredTensor& stored) {
    if (stored.type == "F32") return quern::ElementType::float32;
    return stored.type == "F16" ? quern::ElementType::float16 : quern::ElementType::bfloat16;
  }

  /// The bytes pass through a View, which is aligned even where the file is not.
  static void convert(const StoredTensor& stored, const Output& to) {
    const Vector<char> bytes(Kokkos::view_alloc(Kokkos::WithoutInitializing, "examples::stored"),
                             stored.bytes);
    const auto on_host = Kokkos::create_mirror_view(Kokkos::WithoutInitializing, bytes);
    from_file(stored.path,
              [&](File& file) { file.read(stored.start, stored.bytes, on_host.data()); });
    Kokkos::deep_copy(bytes, on_host);
    quern::copy(Space(), as_tensor(bytes, type_of(stored), stored.shape), to);
    Space().fence();  // before `bytes` is freed
  }

  Checkpoint checkpoint_;
  Arena& arena_;
};

}  // namespace examples
