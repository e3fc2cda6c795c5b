// The named structs that the bindings return.
#pragma once

#include <initializer_list>

#include "common.h"

namespace fisherkit::bindings {

// Results are struct sequences, Python's named tuples for C. They are cheaper to compile and to
// construct than instances of a py::class_.
class StructSequenceType {
  public:
    // `qualified_name` and `field_names` must be string literals.
    void define(py::module_& module, const char* qualified_name,
                std::initializer_list<const char*> field_names);

    template <class... Values>
    [[nodiscard]] py::object create(const Values&... values) const {
        auto result = py::reinterpret_steal<py::object>(PyStructSequence_New(type_));
        if (!result) throw py::error_already_set();
        Py_ssize_t index = 0;
        (PyStructSequence_SetItem(result.ptr(), index++, convert_field(values).release().ptr()),
         ...);
        return result;
    }

  private:
    static py::object convert_field(double value) { return py::float_(value); }
    static py::object convert_field(Index value) { return py::int_(value); }
    static py::object convert_field(const py::object& value) { return value; }

    PyTypeObject* type_ = nullptr;
};

struct ResultTypes {
    StructSequenceType counts, columns, units, metric, point, hull, transform, plda, class_means,
        label_encoding;
};

ResultTypes& get_result_types();
void register_result_types(py::module_& module);

}  // namespace fisherkit::bindings
