#include <pybind11/critical_section.h>

#include <memory>
#include <optional>
#include <vector>

#include "arrays/arrow_strings.h"
#include "arrays/binary_labels.h"
#include "arrays/label_encoding.h"
#include "common.h"
#include "results.h"
#include "system/memory.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

namespace fisherkit::bindings {
namespace {

// `class_ids` has an element per row. `first_rows` has one per class, and so has `strings`, which
// is None except for an Arrow column.
py::object make_label_encoding(const py::array& class_ids, const py::array& first_rows,
                               const py::object& strings = py::none()) {
    return get_result_types().label_encoding.create(class_ids, first_rows, strings);
}

PyObject* get_label_object(const LabelView& labels, Index row) {
    return *reinterpret_cast<PyObject* const*>(labels.data + row * labels.stride);
}

// Encodes strings that Python owns. The thread stays attached and runs no Python code, so it keeps
// the GIL or, on a free-threaded build, the caller's lock on the container.
std::vector<Index> encode_borrowed_strings(Index size, const StringReader& read_strings,
                                           ClassId* class_ids) {
    const ExecutionContext context_without_polling([](double) {});
    return encode_strings(size, read_strings, class_ids);
}

struct NotExactStringError : std::exception {};

// Returns nothing unless the type of every object is exactly str. CPython stores a str in the
// narrowest encoding that represents it, so equal strings have equal bytes.
std::optional<std::vector<Index>> encode_python_strings(const LabelView& labels,
                                                        ClassId* class_ids) {
    const auto is_exact_string = [](PyObject* label) {
        return label != nullptr && PyUnicode_CheckExact(label) && PyUnicode_IS_COMPACT(label);
    };
    const auto read_strings = [&](Range rows, StringRef* strings) {
        for (Index i = 0; i < rows.size; ++i) {
            PyObject* label = get_label_object(labels, rows.first + i);
            if (!is_exact_string(label)) throw NotExactStringError();
            const auto character_size = static_cast<std::uint8_t>(PyUnicode_KIND(label));
            strings[i] = {PyUnicode_DATA(label), PyUnicode_GET_LENGTH(label) * character_size,
                          character_size};
        }
    };
    if (labels.size == 0 || !is_exact_string(get_label_object(labels, 0))) return std::nullopt;
    try {
        return encode_borrowed_strings(labels.size, read_strings, class_ids);
    } catch (const NotExactStringError&) {
        return std::nullopt;
    }
}

// Encodes an array of StringDType. All missing values, whose status is 1, get one class ID.
std::vector<Index> encode_numpy_strings(const LabelView& labels, const py::dtype& dtype,
                                        ClassId* class_ids) {
    const std::unique_ptr<npy_string_allocator, void (*)(npy_string_allocator*)> allocator(
        NpyString_acquire_allocator(reinterpret_cast<PyArray_StringDTypeObject*>(dtype.ptr())),
        NpyString_release_allocator);
    const auto read_strings = [&](Range rows, StringRef* strings) {
        for (Index i = 0; i < rows.size; ++i) {
            const auto* packed = reinterpret_cast<const npy_packed_static_string*>(
                labels.data + (rows.first + i) * labels.stride);
            npy_static_string string{};
            const int status = NpyString_load(allocator.get(), packed, &string);
            if (status < 0) throw std::runtime_error("NumPy failed to load a StringDType label");
            strings[i] = {string.buf, static_cast<Index>(string.size),
                          static_cast<std::uint8_t>(status)};
        }
    };
    return encode_borrowed_strings(labels.size, read_strings, class_ids);
}

// Encodes arbitrary objects with a dict, which applies Python's hashing and equality.
std::vector<Index> encode_python_objects(const LabelView& labels, ClassId* class_ids) {
    if (auto first_rows = encode_python_strings(labels, class_ids)) return std::move(*first_rows);
    std::vector<Index> first_rows;
    const py::dict known_ids;
    for (Index row = 0; row < labels.size; ++row) {
        if (row % 65536 == 0 && PyErr_CheckSignals() != 0) throw py::error_already_set();
        const auto label = py::reinterpret_borrow<py::object>(get_label_object(labels, row));
        if (PyObject* class_id = PyDict_GetItemWithError(known_ids.ptr(), label.ptr())) {
            class_ids[row] = static_cast<ClassId>(PyLong_AsLong(class_id));
            continue;
        }
        if (PyErr_Occurred() != nullptr) throw py::error_already_set();
        known_ids[label] = class_ids[row] = static_cast<ClassId>(first_rows.size());
        first_rows.push_back(row);
    }
    return first_rows;
}

py::array_t<ClassId> allocate_class_ids(Index size) {
    require_memory(static_cast<double>(size) * sizeof(ClassId), "encoding the labels");
    return py::array_t<ClassId>(size);
}

py::array copy_row_indices(const std::vector<Index>& rows) {
    return py::array_t<Index>(std::ssize(rows), rows.data());
}

py::object encode_label_array(const py::array& labels) {
    const LabelView view{static_cast<const std::byte*>(labels.data()), labels.shape(0),
                         labels.strides(0), labels.itemsize()};
    auto class_ids = allocate_class_ids(view.size);
    ClassId* output = class_ids.mutable_data();
    const auto first_rows = [&] {
        if (labels.dtype().kind() == 'O') return encode_python_objects(view, output);
        if (labels.dtype().kind() == 'T') return encode_numpy_strings(view, labels.dtype(), output);
        return run_without_gil([&] { return encode_labels(view, output); });
    }();
    return make_label_encoding(class_ids, copy_row_indices(first_rows));
}

// Returns None unless `labels` is a list or tuple that holds only strings.
py::object encode_string_sequence(const py::object& labels) {
    PyObject* items = labels.ptr();
    if (!PyList_Check(items) && !PyTuple_Check(items)) return py::none();
    auto class_ids = allocate_class_ids(PySequence_Fast_GET_SIZE(items));
    // Without a GIL, another thread could otherwise free an item or reallocate the item array.
    const py::scoped_critical_section lock(labels);
    // The list may have been resized before it was locked.
    if (class_ids.size() != PySequence_Fast_GET_SIZE(items)) return py::none();
    const LabelView view{reinterpret_cast<const std::byte*>(PySequence_Fast_ITEMS(items)),
                         class_ids.size(), sizeof(PyObject*), sizeof(PyObject*)};
    const auto first_rows = encode_python_strings(view, class_ids.mutable_data());
    if (!first_rows) return py::none();
    return make_label_encoding(class_ids, copy_row_indices(*first_rows));
}

// Returns None unless the stream holds strings and no nulls.
py::object encode_arrow_strings(const py::capsule& stream) {
    void* pointer = PyCapsule_GetPointer(stream.ptr(), "arrow_array_stream");
    if (pointer == nullptr) throw py::error_already_set();
    const ArrowStrings column(*static_cast<ArrowStream*>(pointer));
    if (!column.is_readable()) return py::none();
    auto class_ids = allocate_class_ids(column.size());
    ClassId* output = class_ids.mutable_data();
    const auto read = [&](Range rows, StringRef* strings) { column.read(rows, strings); };
    const auto first_rows =
        run_without_gil([&] { return encode_strings(column.size(), read, output); });
    py::list distinct_strings;
    for (const Index row : first_rows) {
        StringRef string{};
        column.read({row, 1}, &string);
        distinct_strings.append(py::str(static_cast<const char*>(string.data), string.size));
    }
    return make_label_encoding(class_ids, copy_row_indices(first_rows), distinct_strings);
}

py::object compute_positive_mask_array(const py::array& labels) {
    const VectorView view = make_vector_view(labels);
    py::array_t<bool> mask(view.size);
    auto* output = reinterpret_cast<std::uint8_t*>(mask.mutable_data());
    if (run_without_gil([&] { return compute_positive_mask(view, output); })) return mask;
    return py::none();
}

}  // namespace

void register_labels(py::module_& module) {
    if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
    module.def("encode_labels", &encode_label_array, py::arg("labels"));
    module.def("encode_strings", &encode_string_sequence, py::arg("labels"));
    module.def("encode_arrow_strings", &encode_arrow_strings, py::arg("stream"));
    module.def("compute_positive_mask", &compute_positive_mask_array, py::arg("labels"));
}

}  // namespace fisherkit::bindings
