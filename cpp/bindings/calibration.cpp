#include "calibration/calibration.h"

#include "models.h"

namespace fisherkit::bindings {
namespace {

Calibration fit_calibration_to_scores(const py::array& scores, const py::array& is_positive,
                                      const py::object& weights, double p_target) {
    const MatrixView view = make_matrix_view(scores);
    const auto* positive_mask = get_checked_pointer<bool>(is_positive, view.rows);
    const LabeledScores data{view, reinterpret_cast<const std::uint8_t*>(positive_mask),
                             get_checked_pointer<double>(weights, view.rows)};
    return run_without_gil([&] { return calibrate(data, p_target); });
}

py::array compute_calibrated_ratios(const py::array& scores, const py::array& weights,
                                    double offset) {
    const MatrixView view = make_matrix_view(scores);
    const Calibration calibration{
        Eigen::Map<const Vector>(get_checked_pointer<double>(weights, view.cols), view.cols),
        offset};
    require_memory(static_cast<double>(view.rows) * sizeof(double), "calibrating this many scores");
    py::array_t<double> ratios(view.rows);
    double* output = ratios.mutable_data();
    run_without_gil([&] { apply_calibration(calibration, view, output); });
    return ratios;
}

}  // namespace

void register_calibration(py::module_& module) {
    py::class_<Calibration>(module, "Calibration")
        .def_property_readonly(
            "weights",
            [](const Calibration& calibration) { return copy_to_numpy(calibration.weights); })
        .def_readonly("offset", &Calibration::offset);
    module.def("calibrate", &fit_calibration_to_scores, py::arg("scores"), py::arg("is_positive"),
               py::arg("weights"), py::arg("p_target"));
    module.def("apply_calibration", &compute_calibrated_ratios, py::arg("scores"),
               py::arg("weights"), py::arg("offset"));
}

}  // namespace fisherkit::bindings
