#include "python/src/kind.hpp"

#include <unordered_map>
#include <utility>

namespace quern::python {
namespace {

/// Holding the type keeps its address from being used again.
struct Entry {
  nb::object type;
  Kind kind;
};

/// The GIL guards it. It is never destroyed, as that would need the interpreter.
std::unordered_map<PyObject*, Entry>& known_types() {
  static auto& types = *new std::unordered_map<PyObject*, Entry>;
  return types;
}

const dlpack::Exchange* exchange_of(nb::handle type) {
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), dlpack::exchange_name) == 0) return nullptr;
  const auto* exchange = static_cast<const dlpack::Exchange*>(
      PyCapsule_GetPointer(capsule.ptr(), dlpack::exchange_name));
  while (exchange != nullptr && exchange->version.major != 1) exchange = exchange->older;
  return exchange != nullptr && exchange->describe != nullptr ? exchange : nullptr;
}

}  // namespace

const Kind* kind_of(nb::handle object) {
  const nb::handle type = object.type();
  if (const auto known = known_types().find(type.ptr()); known != known_types().end()) {
    return &known->second.kind;
  }
  const nb::object methods = nb::module_::import_("quern._kinds").attr("kind_of")(object);
  if (methods.is_none()) return nullptr;
  const bool has_streams = nb::cast<bool>(methods.attr("has_streams"));
  Kind kind{.methods = methods,
            .exchange = has_streams ? exchange_of(type) : nullptr,
            .has_streams = has_streams,
            .may_export_copies = nb::cast<bool>(methods.attr("may_export_copies")),
            .admit = methods.attr("admit"),
            .stream = methods.attr("stream"),
            .empty = methods.attr("empty"),
            .empty_like = methods.attr("empty_like"),
            .note_write = methods.attr("note_write")};
  return &known_types()
              .try_emplace(type.ptr(), Entry{nb::borrow(type), std::move(kind)})
              .first->second.kind;
}

}  // namespace quern::python
