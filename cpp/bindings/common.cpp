#include "common.h"

#include <string>

namespace fisherkit::bindings {
namespace {

DataType get_data_type(const py::dtype& dtype) {
    const auto select_by_size = [size = dtype.itemsize()](DataType one_byte, DataType two_bytes,
                                                          DataType four_bytes,
                                                          DataType eight_bytes) {
        if (size <= 2) return size == 1 ? one_byte : two_bytes;
        if (size <= 8) return size == 4 ? four_bytes : eight_bytes;
        return DataType::LongDouble;
    };
    switch (dtype.kind()) {
        case 'b':
            return DataType::Bool;
        case 'i':
            return select_by_size(DataType::Int8, DataType::Int16, DataType::Int32,
                                  DataType::Int64);
        case 'u':
            return select_by_size(DataType::UInt8, DataType::UInt16, DataType::UInt32,
                                  DataType::UInt64);
        case 'f':
            return select_by_size(DataType::Float16, DataType::Float16, DataType::Float32,
                                  DataType::Float64);
        default:
            throw py::type_error("the array must have a boolean, integer or floating-point dtype");
    }
}

TypedBuffer make_typed_buffer(const py::array& array, int dimension_count) {
    if (array.ndim() != dimension_count) {
        throw py::value_error("the array must have " + std::to_string(dimension_count) +
                              " dimensions, but has " + std::to_string(array.ndim()));
    }
    const py::dtype dtype = array.dtype();
    return {static_cast<const std::byte*>(array.data()), get_data_type(dtype),
            dtype.byteorder() == '>'};
}

}  // namespace

VectorView make_vector_view(const py::array& array) {
    return {make_typed_buffer(array, 1), array.shape(0), array.strides(0)};
}

MatrixView make_matrix_view(const py::array& array) {
    return {make_typed_buffer(array, 2), array.shape(0), array.shape(1), array.strides(0),
            array.strides(1)};
}

}  // namespace fisherkit::bindings
