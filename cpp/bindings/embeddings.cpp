#include "embeddings.h"

#include "scoring/cohort_statistics.h"
#include "scoring/plda_features.h"
#include "scoring/score_matrix.h"
#include "scoring/search.h"
#include "scoring/trials.h"
#include "simd/instruction_set.h"
#include "system/memory.h"

namespace fisherkit::bindings {
namespace {

ScoreType parse_score_type(const std::string& name) {
    if (name == "cosine") return ScoreType::Cosine;
    if (name == "euclidean") return ScoreType::Distance;
    if (name == "product") return ScoreType::Product;
    throw py::value_error("score_type must be 'cosine', 'euclidean' or 'product', not " + name);
}

py::array make_trial_scores(const py::object& enroll, const py::object& test,
                            const py::array& enroll_index, const py::array& test_index) {
    const Index trial_count = enroll_index.size();
    const Embeddings left = make_embeddings_view(enroll);
    const Embeddings right = make_embeddings_view(test);
    const TrialOperand enroll_operand{left, get_checked_pointer<Index>(enroll_index, trial_count)};
    const TrialOperand test_operand{right, get_checked_pointer<Index>(test_index, trial_count)};
    require_memory(static_cast<double>(trial_count) * sizeof(double), "storing the trial scores");
    py::array_t<double> scores(trial_count);
    const std::span output(scores.mutable_data(), trial_count);
    run_without_gil([&] { score_trials(enroll_operand, test_operand, output); });
    return scores;
}

py::array make_score_matrix(const py::object& enroll, const py::object& test) {
    const Embeddings left = make_embeddings_view(enroll);
    const Embeddings right = make_embeddings_view(test);
    require_memory(static_cast<double>(left.matrix.rows) * static_cast<double>(right.matrix.rows) *
                       sizeof(double),
                   "storing the score matrix");
    py::array_t<double> scores({left.matrix.rows, right.matrix.rows});
    double* output = scores.mutable_data();
    run_without_gil([&] { compute_score_matrix(left, right, output); });
    return scores;
}

// Returns the (scores, indices) tuple of the public `search`.
py::tuple search_gallery(const py::object& prepared_gallery, const py::object& prepared_probes,
                         Index k, const py::object& progress) {
    const Embeddings gallery = make_embeddings_view(prepared_gallery);
    const Embeddings probes = make_embeddings_view(prepared_probes);
    const Index row_count = probes.matrix.rows;
    require_memory(static_cast<double>(row_count) * static_cast<double>(k) * sizeof(Match),
                   "storing the search results");
    py::array_t<double> scores({row_count, k});
    py::array_t<Index> indices({row_count, k});
    double* score = scores.mutable_data();
    Index* index = indices.mutable_data();
    run_without_gil([&] { search(gallery, probes, k, score, index); }, progress);
    return py::make_tuple(scores, indices);
}

void check_embedding_rows(const py::object& prepared) {
    const Embeddings embeddings = make_embeddings_view(prepared);
    run_without_gil(
        [&] { EmbeddingBlock(ScoringConfig(embeddings, embeddings)).load(embeddings); });
}

// Returns a capsule that owns the Cohort. `cache` has one for each precision and instruction set.
py::capsule get_cached_cohort(const ScoringConfig& config, const Embeddings& rows, Index top,
                              const py::dict& cache) {
    const py::tuple key = py::make_tuple(config.use_float32, get_instruction_set().name);
    if (cache.contains(key)) return cache[key].cast<py::capsule>();
    auto cohort = run_without_gil([&] { return prepare_cohort(config, rows, top); });
    py::capsule owner(cohort.get(), [](void* pointer) { delete static_cast<Cohort*>(pointer); });
    std::ignore = cohort.release();
    cache[key] = owner;
    return owner;
}

// Returns the fields of `PreparedEmbeddings`. They are zero for rows that are not in `index_array`.
// `cache` belongs to this `prepared_cohort` and `top`.
py::dict make_cohort_statistics(const py::object& prepared, const py::array& index_array,
                                const py::object& prepared_cohort, Index top,
                                const py::dict& cache) {
    const Embeddings embeddings = make_embeddings_view(prepared);
    const Embeddings cohort_rows = make_embeddings_view(prepared_cohort);
    const py::capsule owner =
        get_cached_cohort(ScoringConfig(embeddings, cohort_rows), cohort_rows, top, cache);
    const Cohort& cohort = *owner.get_pointer<Cohort>();
    const std::span<const Index> row_indices(
        get_checked_pointer<Index>(index_array, index_array.size()), index_array.size());
    const Index row_count = embeddings.matrix.rows;
    std::vector<double> means(row_count);
    std::vector<double> standard_deviations(row_count);
    run_without_gil([&] {
        compute_cohort_statistics(embeddings, row_indices, cohort, means.data(),
                                  standard_deviations.data());
    });
    return py::dict(
        py::arg("means") = to_numpy(std::move(means), {row_count}),
        py::arg("standard_deviations") = to_numpy(std::move(standard_deviations), {row_count}));
}

// A test hook, like `use_instruction_set`. None restores the choice by cost.
void use_scan_precision(const py::object& name, int reduction_level) {
    std::optional<Precision> precision;
    if (!name.is_none()) {
        const py::tuple names = py::make_tuple("int8", "float32", "exact");
        precision = static_cast<Precision>(names.attr("index")(name).cast<int>());
    }
    pin_scan_precision(precision, reduction_level);
}

}  // namespace

Embeddings make_embeddings_view(const py::handle& prepared) {
    const auto get_matrix = [&](const char* field) {
        const py::object array = prepared.attr(field);
        if (!py::isinstance<py::array>(array)) {
            throw py::type_error(std::string("PreparedEmbeddings.") + field +
                                 " must be an ndarray");
        }
        return make_matrix_view(array);
    };
    const MatrixView matrix = get_matrix("rows");
    const MatrixView source = get_matrix("source");
    const auto get_vector = [&](const char* field) {
        return get_checked_pointer<double>(py::object(prepared.attr(field)), matrix.rows);
    };
    Embeddings embeddings{parse_score_type(prepared.attr("score_type").cast<std::string>()),
                          matrix,
                          prepared.attr("name").cast<std::string>(),
                          source,
                          get_vector("biases"),
                          get_vector("means"),
                          get_vector("standard_deviations")};
    if (const py::object projection = prepared.attr("projection"); !projection.is_none()) {
        embeddings.projection = projection.cast<const PldaProjection*>();
    }
    if (source.rows != matrix.rows || matrix.cols == 0 ||
        (embeddings.means == nullptr) != (embeddings.standard_deviations == nullptr)) {
        throw py::value_error(embeddings.name +
                              " must have at least one feature, as many rows as its source, and "
                              "both or neither of means and standard_deviations");
    }
    return embeddings;
}

void register_embeddings(py::module_& module) {
    module.def("score_trials", &make_trial_scores, py::arg("enroll"), py::arg("test"),
               py::arg("enroll_index"), py::arg("test_index"));
    module.def("compute_score_matrix", &make_score_matrix, py::arg("enroll"), py::arg("test"));
    module.def("search", &search_gallery, py::arg("gallery"), py::arg("probes"), py::arg("k"),
               py::arg("progress"));
    module.def("check_embeddings", &check_embedding_rows, py::arg("embeddings"));
    module.def("compute_cohort_statistics", &make_cohort_statistics, py::arg("embeddings"),
               py::arg("row_indices"), py::arg("cohort"), py::arg("top"), py::arg("cache"));
    module.def("use_scan_precision", &use_scan_precision, py::arg("name"),
               py::arg("reduction_level") = 0);
    module.def("get_reduced_pair_count", &get_reduced_pair_count);
}

}  // namespace fisherkit::bindings
