// The passes over pairs, in both directions: Dask tasks call those of a PairSet, and the core calls
// those of the Dask scheduler.
#include "pair_passes.h"

#include <bit>

#include "all_pairs/error_list.h"
#include "all_pairs/pair_set.h"
#include "embeddings.h"

namespace fisherkit::bindings {
namespace {

TrialClass get_trial_class(bool is_positive) { return is_positive ? Positive : Negative; }

template <class Container>
Container copy_float64_array(const py::array& array) {
    const auto values = get_array_span<double>(array);
    Container copy(values.size());
    std::ranges::copy(values, copy.begin());
    return copy;
}

template <class Container>
py::array move_to_vector_array(Container values) {
    const Index size = std::ssize(values);
    return to_numpy(std::move(values), {size});
}

std::vector<ScoredPair> unpack_scored_pairs(const py::array& array) {
    const auto words = get_array_span<std::int64_t>(array);
    std::vector<ScoredPair> pairs(words.size() / 3);
    for (std::size_t i = 0; i < pairs.size(); ++i)
        pairs[i] = {std::bit_cast<double>(words[3 * i]), words[3 * i + 1], words[3 * i + 2]};
    return pairs;
}

// Forwards each pass to a Python object. The caller holds the GIL.
class ScheduledPasses final : public PairPasses {
  public:
    explicit ScheduledPasses(py::object scheduler) : scheduler_(std::move(scheduler)) {}

    [[nodiscard]] PerClass<Index> get_pair_counts() const override {
        const py::object count_pairs = scheduler_.attr("count_pairs");
        return {count_pairs(false).cast<Index>(), count_pairs(true).cast<Index>()};
    }

    PerClass<std::vector<double>> sample_scores(PerClass<Index> sample_sizes) override {
        const py::tuple samples =
            scheduler_.attr("sample_scores")(sample_sizes[Negative], sample_sizes[Positive]);
        return {copy_float64_array<std::vector<double>>(samples[0]),
                copy_float64_array<std::vector<double>>(samples[1])};
    }

    std::vector<BracketSummary> summarize_brackets(std::optional<TrialClass> only_class,
                                                   std::span<const Bracket> brackets) override {
        py::list fields;
        for (const auto& [low, high, capacity] : brackets)
            fields.append(py::make_tuple(low, high, capacity));
        const py::object is_positive =
            only_class ? py::object(py::bool_(only_class == Positive)) : py::none();
        std::vector<BracketSummary> summaries;
        for (const py::handle summary : scheduler_.attr("summarize_brackets")(is_positive, fields))
            summaries.push_back(summary.cast<BracketSummary>());
        return summaries;
    }

    SortedClassScores<double> compute_histogram(TrialClass trial_class,
                                                std::span<const double> thresholds) override {
        const py::tuple bins = scheduler_.attr("compute_histogram")(
            trial_class == Positive,
            py::array_t<double>(std::ssize(thresholds), thresholds.data()));
        SortedClassScores<double> histogram;
        histogram.is_binned = true;
        histogram.scores = copy_float64_array<Buffer<double>>(bins[0]);
        const auto* counts = get_checked_pointer<double>(py::object(bins[1]), histogram.size());
        Buffer<double>& suffix_counts = histogram.suffix_weights;
        suffix_counts.resize(histogram.size() + 1);
        suffix_counts.back() = 0;
        for (Index i = histogram.size() - 1; i >= 0; --i)
            suffix_counts[i] = suffix_counts[i + 1] + counts[i];
        return histogram;
    }

    Buffer<double> collect_positive_scores() override {
        return copy_float64_array<Buffer<double>>(scheduler_.attr("collect_positive_scores")());
    }

    std::vector<ScoredPair> collect_errors(const ErrorQuery& query) override {
        return unpack_scored_pairs(scheduler_.attr("collect_errors")(query.trial_class == Positive,
                                                                     query.threshold, query.limit));
    }

  private:
    py::object scheduler_;
};

RowLabels make_row_labels(const py::array& class_ids, const py::object& source_ids) {
    return {get_array_span<ClassId>(class_ids),
            get_checked_pointer<ClassId>(source_ids, class_ids.size())};
}

// The label arguments of one or two sets.
struct PairLabels {
    // `labels` and `test_labels` are tuples of class IDs and source IDs.
    PairLabels(const py::tuple& labels, const py::object& test_labels, Index class_count)
        : rows(make_row_labels(labels[0], labels[1])), class_count(class_count) {
        if (test_labels.is_none()) return;
        const py::tuple fields = test_labels;
        test = make_row_labels(fields[0], fields[1]);
    }

    [[nodiscard]] PairLayout make_layout() const {
        return {rows, test ? &*test : nullptr, class_count};
    }

    RowLabels rows;
    std::optional<RowLabels> test;
    Index class_count;
};

py::tuple count_labeled_pairs(const py::tuple& labels, const py::object& test_labels,
                              Index class_count) {
    const PairLabels pair_labels(labels, test_labels, class_count);
    const auto counts =
        run_without_gil([&] { return pair_labels.make_layout().get_pair_counts(); });
    return py::make_tuple(counts[Negative], counts[Positive]);
}

std::unique_ptr<PairSet> make_pair_set(const py::object& embeddings, const py::tuple& labels,
                                       const py::object& test, const py::object& test_labels,
                                       Index class_count, bool copy) {
    const PairLabels pair_labels(labels, test_labels, class_count);
    const Embeddings rows = make_embeddings_view(embeddings);
    std::optional<Embeddings> test_rows;
    if (!test.is_none()) test_rows = make_embeddings_view(test);
    if (rows.matrix.rows != std::ssize(pair_labels.rows.class_ids) ||
        (test_rows ? test_rows->matrix.rows : -1) !=
            (pair_labels.test ? std::ssize(pair_labels.test->class_ids) : -1)) {
        throw py::value_error("embeddings and test must each have one class ID per row");
    }
    return run_without_gil([&] {
        return std::make_unique<PairSet>(pair_labels.make_layout(), rows,
                                         test_rows ? &*test_rows : nullptr,
                                         copy ? EmbeddingBlock::Copied : EmbeddingBlock::Checked);
    });
}

Index count_class_pairs(const PairSet& pairs, bool is_positive) {
    return pairs.get_layout().get_pair_counts()[get_trial_class(is_positive)];
}

py::tuple sample_pair_scores(const PairSet& pairs, Index negative_size, Index positive_size) {
    auto samples = run_without_gil(
        [&] { return LocalPasses(pairs).sample_scores({negative_size, positive_size}); });
    return py::make_tuple(move_to_vector_array(std::move(samples[Negative])),
                          move_to_vector_array(std::move(samples[Positive])));
}

py::list summarize_pair_brackets(const PairSet& pairs, const py::object& is_positive,
                                 const py::list& bracket_fields) {
    std::optional<TrialClass> only_class;
    if (!is_positive.is_none()) only_class = get_trial_class(is_positive.cast<bool>());
    std::vector<Bracket> brackets;
    for (const py::handle item : bracket_fields) {
        const auto fields = item.cast<py::tuple>();
        brackets.push_back(
            {fields[0].cast<double>(), fields[1].cast<double>(), fields[2].cast<Index>()});
    }
    py::list summaries;
    for (BracketSummary& summary : run_without_gil(
             [&] { return LocalPasses(pairs).summarize_brackets(only_class, brackets); })) {
        summaries.append(std::move(summary));
    }
    return summaries;
}

// Returns the minimum score and the count of each nonempty bin.
py::tuple compute_pair_histogram(const PairSet& pairs, bool is_positive, const py::array& edges) {
    const auto thresholds = get_array_span<double>(edges);
    auto histogram = run_without_gil([&] {
        return LocalPasses(pairs).compute_histogram(get_trial_class(is_positive), thresholds);
    });
    Buffer<double>& counts = histogram.suffix_weights;
    for (Index i = 0; i < histogram.size(); ++i) counts[i] -= counts[i + 1];
    counts.pop_back();
    return py::make_tuple(move_to_vector_array(std::move(histogram.scores)),
                          move_to_vector_array(std::move(counts)));
}

py::array collect_pair_positives(const PairSet& pairs) {
    return move_to_vector_array(
        run_without_gil([&] { return LocalPasses(pairs).collect_positive_scores(); }));
}

py::array collect_pair_errors(const PairSet& pairs, bool is_positive, double threshold,
                              Index limit) {
    return pack_scored_pairs(run_without_gil([&] {
        return LocalPasses(pairs).collect_errors({get_trial_class(is_positive), threshold, limit});
    }));
}

py::array keep_worst_packed_pairs(const py::array& packed, bool is_positive, Index limit) {
    std::vector<ScoredPair> pairs = unpack_scored_pairs(packed);
    run_without_gil([&] { keep_worst_pairs(pairs, get_trial_class(is_positive), limit); });
    return pack_scored_pairs(pairs);
}

}  // namespace

py::array pack_scored_pairs(const std::vector<ScoredPair>& pairs) {
    py::array_t<std::int64_t> packed({std::ssize(pairs), Index{3}});
    std::int64_t* word = packed.mutable_data();
    for (const ScoredPair& pair : pairs) {
        *word++ = std::bit_cast<std::int64_t>(pair.score);
        *word++ = pair.index;
        *word++ = pair.test_index;
    }
    return packed;
}

void run_pair_passes(const py::object& source, const py::object& progress,
                     const std::function<void(PairPasses&)>& work) {
    if (py::isinstance<PairSet>(source)) {
        const auto& pairs = source.cast<const PairSet&>();
        run_without_gil(
            [&] {
                LocalPasses passes(pairs);
                work(passes);
            },
            progress);
        return;
    }
    // The GIL stays held, because nearly all the time is spent waiting in Python.
    const ExecutionContext context([](double) {
        if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    });
    ScheduledPasses passes(source);
    work(passes);
}

void register_pair_passes(py::module_& module) {
    using py::arg;
    py::class_<PairSet>(module, "PairSet")
        .def(py::init(&make_pair_set), arg("embeddings"), arg("labels"), arg("test"),
             arg("test_labels"), arg("class_count"), arg("copy"))
        .def("count_pairs", &count_class_pairs, arg("is_positive"))
        .def("sample_scores", &sample_pair_scores, arg("negative_size"), arg("positive_size"))
        .def("summarize_brackets", &summarize_pair_brackets, arg("is_positive"), arg("brackets"))
        .def("compute_histogram", &compute_pair_histogram, arg("is_positive"), arg("thresholds"))
        .def("collect_positive_scores", &collect_pair_positives)
        .def("collect_errors", &collect_pair_errors, arg("is_positive"), arg("threshold"),
             arg("limit"));
    module.def("count_labeled_pairs", &count_labeled_pairs, arg("labels"), arg("test_labels"),
               arg("class_count"));
    module.def("keep_worst_pairs", &keep_worst_packed_pairs, arg("pairs"), arg("is_positive"),
               arg("limit"));
}

}  // namespace fisherkit::bindings
