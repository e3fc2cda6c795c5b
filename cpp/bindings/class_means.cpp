#include "statistics/class_means.h"

#include "models.h"
#include "results.h"

namespace fisherkit::bindings {
namespace {

// Lets NumPy own the means without a copy.
struct ClassMeansOwner {
    ClassMeans class_means;
    [[nodiscard]] const double* data() const { return class_means.means().data(); }
};

py::tuple compute_class_means_arrays(const py::array& matrix, const py::array& class_ids,
                                     Index class_count, const py::object& weights) {
    const LabeledRows samples = make_labeled_rows(matrix, class_ids, class_count, weights);
    ClassMeansOwner owner{run_without_gil([&] { return compute_class_means(samples); })};
    const py::array_t<double> class_weights(class_count, owner.class_means.weights().data());
    return get_result_types().class_means.create(
        to_numpy(std::move(owner), {class_count, samples.matrix.cols}), class_weights);
}

}  // namespace

void register_class_means(py::module_& module) {
    module.def("class_means", &compute_class_means_arrays, py::arg("rows"), py::arg("class_ids"),
               py::arg("class_count"), py::arg("weights"));
}

}  // namespace fisherkit::bindings
