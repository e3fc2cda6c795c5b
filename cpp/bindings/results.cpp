#include "results.h"

#include <vector>

namespace fisherkit::bindings {

void StructSequenceType::define(py::module_& module, const char* qualified_name,
                                std::initializer_list<const char*> field_names) {
    std::vector<PyStructSequence_Field> fields;
    for (const char* name : field_names) fields.push_back({name, nullptr});
    fields.push_back({nullptr, nullptr});
    PyStructSequence_Desc description{qualified_name, nullptr, fields.data(),
                                      static_cast<int>(field_names.size())};
    type_ = PyStructSequence_NewType(&description);
    if (type_ == nullptr || PyModule_AddType(module.ptr(), type_) != 0)
        throw py::error_already_set();
}

ResultTypes& get_result_types() {
    static ResultTypes types;
    return types;
}

void register_result_types(py::module_& module) {
    ResultTypes& types = get_result_types();
    types.counts.define(module, "fisherkit._core.ScoreCounts",
                        {"positives", "negatives", "groups"});
    types.columns.define(module, "fisherkit._core.ClassColumns",
                         {"scores", "weights", "group_ids", "second_group_ids"});
    types.units.define(module, "fisherkit._core.SamplingUnits",
                       {"unit_count", "effective_count", "cluster_size"});
    types.metric.define(module, "fisherkit._core.ValueAtThreshold", {"value", "threshold"});
    types.point.define(module, "fisherkit._core.RatesAtThreshold",
                       {"threshold", "tpr", "fpr", "fnr"});
    types.hull.define(module, "fisherkit._core.HullMetrics", {"eer", "eer_threshold", "min_cllr"});
    types.transform.define(module, "fisherkit._core.TransformArrays", {"Z", "M"});
    types.label_encoding.define(module, "fisherkit._core.LabelEncoding",
                                {"class_ids", "first_rows", "strings"});
    types.plda.define(module, "fisherkit._core.PldaArrays", {"mean", "transform", "psi"});
    types.class_means.define(module, "fisherkit._core.ClassMeanArrays", {"means", "weights"});
}

}  // namespace fisherkit::bindings
