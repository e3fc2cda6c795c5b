#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include <optional>
#include <string>
#include <vector>

#include "lda/transform.h"
#include "linalg/factorizations.h"
#include "linalg/tolerances.h"
#include "models.h"
#include "results.h"
#include "statistics/buffered_statistics.h"
#include "system/cost_model.h"

namespace fisherkit::bindings {
namespace {

struct SolverArguments {
    Index lda_dims;
    Index extra_pca_dims;
    Shrinkage shrinkage;
};

// Returns the fields of an `LdaTransform`: Z and M in T, except that M stays in double if the
// offset is large. `find_classes()` and `fit(classes, options)` run without the GIL.
template <class T, class FindClasses, class Fit>
py::tuple compute_transform_arrays(FindClasses find_classes, Fit fit, SolverArguments arguments,
                                   py::handle progress = py::none()) {
    Index dims = 0;
    bool use_float32_offset = false;
    const LdaSolution solution = run_without_gil(
        [&] {
            const PresentClasses classes = find_classes();
            const LdaOptions options =
                make_dlib_options(classes.count(), arguments.lda_dims, arguments.extra_pca_dims,
                                  arguments.shrinkage, min_standard_deviation<T>);
            dims = options.dims;
            LdaSolution fitted = fit(classes, options);
            use_float32_offset = std::is_same_v<T, float> && !has_large_offset(fitted, classes);
            return fitted;
        },
        progress);
    const Index column_count = solution.directions.cols();
    py::array_t<T> z({std::min(dims, column_count), column_count});
    const Vector m = write_transform(solution, z.shape(0), z.mutable_data());
    if (!use_float32_offset) return get_result_types().transform.create(z, copy_to_numpy(m));
    const Eigen::VectorXf rounded = m.cast<float>();
    return get_result_types().transform.create(z,
                                               py::array_t<float>(rounded.size(), rounded.data()));
}

py::tuple fit_transform_to_rows(const py::object& matrix, const py::array& class_ids,
                                Index class_count, const py::object& weights, Index lda_dims,
                                Index extra_pca_dims, const ShrinkageArgument& shrinkage,
                                const py::object& progress, std::optional<PcaMethod> pca_method) {
    const LabeledRows data = make_labeled_rows(matrix, class_ids, class_count, weights);
    return visit_precision(data.matrix.buffer.data_type == DataType::Float32, [&]<class T>(T) {
        return compute_transform_arrays<T>([&] { return PresentClasses(data); },
                                           [&](const auto& classes, const auto& options) {
                                               return fit_lda(data, classes, options, pca_method);
                                           },
                                           {lda_dims, extra_pca_dims, make_shrinkage(shrinkage)},
                                           progress);
    });
}

py::tuple fit_transform_to_statistics(BufferedClassStatistics& statistics, Index lda_dims,
                                      Index extra_pca_dims, const ShrinkageArgument& shrinkage) {
    return visit_precision(statistics.is_all_float32(), [&]<class T>(T) {
        return compute_transform_arrays<T>(
            [&] { return PresentClasses(statistics.flush_buffer().class_means().weights()); },
            [&](const auto& classes, const auto& options) {
                return fit_lda(statistics.flush_buffer(), classes, options);
            },
            {lda_dims, extra_pca_dims, make_shrinkage(shrinkage)});
    });
}

Eigen::Map<const Matrix> map_directions(const py::array& directions) {
    return {get_checked_pointer<double>(directions, directions.size()), directions.shape(0),
            directions.shape(1)};
}

PartialScatter compute_chunk_scatter(const py::array& matrix, const py::array& local_class_ids,
                                     std::vector<Index> class_ids, const py::object& weights,
                                     ScatterOperation operation, const py::array& directions,
                                     bool use_float32) {
    const LabeledRows data =
        make_labeled_rows(matrix, local_class_ids, std::ssize(class_ids), weights);
    const ScatterRequest request{operation, map_directions(directions), use_float32};
    if (operation != ScatterOperation::Sketch && request.directions.cols() != data.matrix.cols) {
        throw py::value_error("a chunk of X has " + std::to_string(data.matrix.cols) +
                              " columns, but X.shape declares " +
                              std::to_string(request.directions.cols()));
    }
    return run_without_gil(
        [&] { return compute_partial_scatter(data, std::move(class_ids), request); });
}

PartialScatter merge_chunk_scatters(const std::vector<const PartialScatter*>& parts,
                                    ScatterOperation operation, const py::array& directions,
                                    bool use_float32) {
    const ScatterRequest request{operation, map_directions(directions), use_float32};
    return run_without_gil([&] { return merge_partial_scatters(parts, request); });
}

py::tuple get_partial_scatter_state(const PartialScatter& part) {
    return py::make_tuple(move_to_numpy(part.product),
                          copy_to_numpy(part.sum_of_squares.transpose()), part.class_ids,
                          move_to_numpy(part.class_means), copy_to_numpy(part.class_weights),
                          move_to_numpy(part.robust_statistics), part.row_count);
}

PartialScatter restore_partial_scatter(const py::tuple& state) {
    return {.product = copy_to_matrix(state[0]),
            .sum_of_squares = copy_to_vector(state[1]).transpose(),
            .class_ids = state[2].cast<std::vector<Index>>(),
            .class_means = copy_to_matrix(state[3]),
            .class_weights = copy_to_vector(state[4]),
            .robust_statistics = copy_to_matrix(state[5]),
            .row_count = state[6].cast<Index>()};
}

// `placeholder` has the shape and dtype of X. `read_columns(start, stop)` returns those columns,
// and `run_pass(operation, directions, use_float32)` returns the PartialScatter of all rows.
py::tuple fit_transform_to_chunks(const py::array& placeholder, const py::array& class_ids,
                                  Index class_count, const py::object& weights, Index lda_dims,
                                  Index extra_pca_dims, const ShrinkageArgument& shrinkage,
                                  const py::function& read_columns, const py::function& run_pass) {
    py::array panel;
    const ChunkedRows chunks{
        make_labeled_rows(placeholder, class_ids, class_count, weights),
        [&](Range columns) {
            MatrixView view{};
            run_with_gil([&] {
                panel = py::array();  // frees the previous window before the next is computed
                view = make_matrix_view(panel = read_columns(columns.first, columns.end()));
                if (view.rows != placeholder.shape(0) || view.cols != columns.size) {
                    throw py::value_error(
                        "the computed chunks of X do not have the shapes that X.chunks declares: "
                        "correct its chunk sizes");
                }
            });
            return view;
        },
        [&](const ScatterRequest& request) {
            std::optional<PartialScatter> total;
            run_with_gil([&] {
                const py::object result = run_pass(
                    request.operation, move_to_numpy(evaluate_expression(request.directions)),
                    request.use_float32);
                total = result.cast<const PartialScatter&>();
            });
            return unwrap_or_throw(std::move(total));
        }};
    return visit_precision(chunks.metadata.matrix.buffer.data_type == DataType::Float32,
                           [&]<class T>(T) {
                               return compute_transform_arrays<T>(
                                   [&] { return PresentClasses(chunks.metadata); },
                                   [&](const auto& classes, const auto& options) {
                                       return fit_lda(chunks, classes, options);
                                   },
                                   {lda_dims, extra_pca_dims, make_shrinkage(shrinkage)});
                           });
}

PcaMethod choose_dlib_pca_method(Index row_count, Index column_count, Index class_count,
                                 Index lda_dims, Index extra_pca_dims) {
    return choose_pca_method(
        row_count, column_count, class_count,
        make_dlib_options(class_count, lda_dims, extra_pca_dims, {}, 0).subspace);
}

py::array apply_affine_map(const py::array& matrix, const py::array& z, const py::array& m,
                           bool use_float32) {
    const MatrixView rows = make_matrix_view(matrix);
    const MatrixView weights = make_matrix_view(z);
    const VectorView offset = make_vector_view(m);
    // The Python layer reports mismatches with their shapes. This check prevents an invalid read.
    if (weights.cols != rows.cols || weights.rows != offset.size) {
        throw py::value_error("Z must have one column per column of X, and one row per entry of M");
    }
    return visit_precision(use_float32, [&]<class Out>(Out) -> py::array {
        require_memory(count_operations(rows.rows, weights.rows, sizeof(Out)),
                       "the projection of X");
        py::array_t<Out> projected({rows.rows, weights.rows});
        Out* out = projected.mutable_data();
        run_without_gil([&] {
            if (weights.buffer.is_float32_representable()) {
                apply_transform<Out>(rows, weights, offset, out);
            } else {
                apply_transform<double>(rows, weights, offset, out);
            }
        });
        return projected;
    });
}

// The Python exception has the attribute `column`.
void register_precision_loss_error(py::module_& module) {
    static py::handle type;
    type =
        py::exception<PrecisionLossError>(module, "PrecisionLossError", PyExc_ValueError).release();
    // NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 requires this signature
    py::register_local_exception_translator([](std::exception_ptr pointer) {
        try {
            if (pointer) std::rethrow_exception(pointer);
        } catch (const PrecisionLossError& error) {
            const py::object instance = type(error.what());
            instance.attr("column") = error.column;
            py::set_error(type, instance);
        }
    });
}

}  // namespace

void register_lda(py::module_& module) {
    using py::arg;
    register_precision_loss_error(module);
    module.attr("MAX_SMALL_PCA_SIZE") = max_small_pca_size;
    module.attr("MAX_OFFSET_CANCELLATION") = max_offset_cancellation;
    py::native_enum<PcaMethod>(module, "PcaMethod", "enum.Enum")
        .value("SCATTER", PcaMethod::Scatter)
        .value("GRAM", PcaMethod::Gram)
        .value("KRYLOV", PcaMethod::Krylov)
        .finalize();
    py::native_enum<ScatterOperation>(module, "ScatterOperation", "enum.Enum")
        .value("SKETCH", ScatterOperation::Sketch)
        .value("APPLY", ScatterOperation::Apply)
        .value("PROJECT", ScatterOperation::Project)
        .finalize();
    py::class_<PartialScatter>(module, "PartialScatter")
        .def(py::pickle(&get_partial_scatter_state, &restore_partial_scatter))
        .def("__sizeof__", [](const PartialScatter& part) {  // for Dask's memory management
            return (part.product.size() + part.class_means.size()) * sizeof(double);
        });

    module.def("choose_pca_method", &choose_dlib_pca_method, arg("row_count"), arg("column_count"),
               arg("class_count"), arg("lda_dims"), arg("extra_pca_dims"));
    module.def("compute_partial_scatter", &compute_chunk_scatter, arg("rows"),
               arg("local_class_ids"), arg("class_ids"), arg("weights"), arg("operation"),
               arg("directions"), arg("use_float32"));
    module.def("merge_partial_scatters", &merge_chunk_scatters, arg("parts"), arg("operation"),
               arg("directions"), arg("use_float32"));
    module.def("fit_lda_to_chunks", &fit_transform_to_chunks, arg("placeholder"), arg("class_ids"),
               arg("class_count"), arg("weights"), arg("lda_dims"), arg("extra_pca_dims"),
               arg("shrinkage"), arg("read_columns"), arg("run_pass"));
    module.def("fit_lda_to_rows", &fit_transform_to_rows, arg("rows"), arg("class_ids"),
               arg("class_count"), arg("weights"), arg("lda_dims"), arg("extra_pca_dims"),
               arg("shrinkage"), arg("progress") = py::none(), arg("pca_method") = py::none());
    module.def("fit_lda_to_statistics", &fit_transform_to_statistics, arg("statistics"),
               arg("lda_dims"), arg("extra_pca_dims"), arg("shrinkage"));
    module.def("apply_transform", &apply_affine_map, arg("rows"), arg("Z"), arg("M"),
               arg("use_float32"));
}

}  // namespace fisherkit::bindings
