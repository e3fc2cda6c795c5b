#include "common.h"
#include "counted_scores.h"
#include "pair_bootstrap.h"
#include "results.h"
#include "retrieval.h"
#include "text.h"

PYBIND11_MODULE(_core, module, py::mod_gil_not_used()) {
    using namespace fisherkit::bindings;
    register_result_types(module);
    register_runtime(module);
    register_labels(module);
#ifdef FISHERKIT_TEST_BINDINGS
    register_linalg(module);
#endif
    register_statistics(module);
    register_lda(module);
    register_estimator(module);
    register_class_means(module);
    register_plda(module);
    register_calibration(module);
    register_selection(module);
    register_scores(module);
    register_counted_scores(module);
    register_embeddings(module);
    register_pairs(module);
    register_pair_bootstrap(module);
    register_retrieval(module);
    register_text(module);
    register_kaldi_archive(module);
}
