#include "text/kaldi_archive.h"

#include <pybind11/native_enum.h>

#include <algorithm>

#include "system/cost_model.h"
#include "system/memory.h"
#include "text.h"

namespace fisherkit::bindings {
namespace {

std::string_view make_archive_view(const py::array& archive) {
    const auto* bytes = get_checked_pointer<std::uint8_t>(archive, archive.size());
    return {reinterpret_cast<const char*>(bytes), static_cast<std::size_t>(archive.size())};
}

std::span<const Index> make_offset_span(const py::array& offsets) {
    return {get_checked_pointer<Index>(offsets, offsets.size()),
            static_cast<std::size_t>(offsets.size())};
}

py::tuple index_archive_entries(const py::array& archive) {
    const std::string_view bytes = make_archive_view(archive);
    ArchiveIndex index = run_without_gil([&] { return index_archive(bytes); });
    const Index count = std::ssize(index.offsets);
    return py::make_tuple(py::bytes(index.ids), to_numpy(std::move(index.offsets), {count}));
}

py::tuple measure_archive_vectors(const py::array& archive, const py::array& offsets) {
    const std::string_view bytes = make_archive_view(archive);
    const std::span<const Index> offset_span = make_offset_span(offsets);
    py::array_t<std::uint8_t> kinds(offsets.size());
    py::array_t<Index> sizes(offsets.size());
    auto* kind = reinterpret_cast<VectorKind*>(kinds.mutable_data());
    Index* size = sizes.mutable_data();
    run_without_gil([&] { measure_vectors(bytes, offset_span, kind, size); });
    return py::make_tuple(kinds, sizes);
}

py::array allocate_embedding_matrix(Index row_count, Index column_count, const py::dtype& dtype) {
    require_memory(count_operations(row_count, column_count, dtype.itemsize()),
                   "storing the embeddings");
    return {dtype, {row_count, column_count}};
}

void read_archive_vectors(const py::array& archive, const py::array& offsets, const py::array& rows,
                          py::array output) {
    const std::string_view bytes = make_archive_view(archive);
    const std::span<const Index> offset_span = make_offset_span(offsets);
    const std::span row_span(get_checked_pointer<Index>(rows, offsets.size()), offset_span.size());
    const Index row_count = output.shape(0);
    const Index column_count = output.shape(1);
    const auto is_valid_row = [&](Index row) { return row >= 0 && row < row_count; };
    if (!std::ranges::all_of(row_span, is_valid_row)) {
        throw py::index_error("rows must be in [0, " + std::to_string(row_count) + ")");
    }
    visit_precision(output.itemsize() == sizeof(float), [&]<class T>(T) {
        get_checked_pointer<T>(output, row_count * column_count);
        auto* values = static_cast<T*>(output.mutable_data());
        run_without_gil(
            [&] { read_vectors(bytes, offset_span, row_span.data(), column_count, values); });
    });
}

}  // namespace

void register_kaldi_archive(py::module_& module) {
    py::native_enum<VectorKind>(module, "VectorKind", "enum.IntEnum")
        .value("FLOAT32", VectorKind::float32)
        .value("FLOAT64", VectorKind::float64)
        .value("TEXT", VectorKind::text)
        .value("MATRIX", VectorKind::matrix)
        .value("TRUNCATED", VectorKind::truncated)
        .value("INVALID", VectorKind::invalid)
        .finalize();
    module.def("index_archive", &index_archive_entries, py::arg("archive"));
    module.def("measure_vectors", &measure_archive_vectors, py::arg("archive"), py::arg("offsets"));
    module.def("allocate_embeddings", &allocate_embedding_matrix, py::arg("row_count"),
               py::arg("column_count"), py::arg("dtype"));
    module.def("read_vectors", &read_archive_vectors, py::arg("archive"), py::arg("offsets"),
               py::arg("rows"), py::arg("output"));
}

}  // namespace fisherkit::bindings
