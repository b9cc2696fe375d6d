"""Naive Bayes compared with scikit-learn's CategoricalNB: python -m benchmarks.naive_bayes

The dataset has 24 categorical columns of 2 to 12 states. likelier gets a pandas frame of
categoricals, and scikit-learn their integer codes. Both use add-one smoothing, and scikit-learn is
given likelier's class prior, so the posteriors should agree.
"""

import numpy as np
import pandas as pd
from sklearn.naive_bayes import CategoricalNB

import likelier as lk
from benchmarks.harness import NOT_MEASURED, create_parser, measure_time, print_table

SHAPES = ((1000, 2), (10**6, 2), (10**6, 5), (10**6, 20))
"""The row count and the class count of each dataset."""


def generate_dataset(row_count, class_count, column_count=24):
    """Return a frame whose columns depend on its column `y`, their codes, and the class codes."""
    rng = np.random.default_rng(0)
    labels = rng.integers(class_count, size=row_count)
    columns = {"y": pd.Categorical.from_codes(labels, [f"class {c}" for c in range(class_count)])}
    for index in range(column_count):
        cardinality = 2 + index % 11
        cdf = rng.dirichlet(np.full(cardinality, 3.0), class_count).cumsum(axis=1)[:, :-1]
        codes = (rng.random((row_count, 1)) > cdf[labels]).sum(axis=1)
        states = [f"s{state}" for state in range(cardinality)]
        columns[f"x{index}"] = pd.Categorical.from_codes(codes, states)
    frame = pd.DataFrame(columns)
    codes = np.column_stack([frame[name].cat.codes for name in frame.columns[1:]])
    return frame, codes.astype(np.int64), labels


def compare_classifiers(row_count, class_count, run_peers):
    """Return one row of the table."""
    frame, codes, labels = generate_dataset(row_count, class_count)
    features = frame.drop(columns="y")
    fit_seconds, model = measure_time(lambda: lk.fit(frame, "y", structure="naive", prior=1), 5)
    predict_seconds, posteriors = measure_time(lambda: model.predict(features).probabilities, 5)
    peer_fit_seconds, peer_predict_seconds, difference = NOT_MEASURED, NOT_MEASURED, ""
    if run_peers:
        peer = CategoricalNB(class_prior=model.table("y").probabilities)
        peer_fit_seconds, _ = measure_time(lambda: peer.fit(codes, labels))
        peer_predict_seconds, peer_posteriors = measure_time(lambda: peer.predict_proba(codes))
        difference = f"{np.abs(posteriors - peer_posteriors).max():.0e}"
    return [
        *(row_count, class_count),
        *(1e3 * fit_seconds, 1e3 * peer_fit_seconds, peer_fit_seconds / fit_seconds),
        *(1e3 * predict_seconds, 1e3 * peer_predict_seconds),
        *(peer_predict_seconds / predict_seconds, difference),
    ]


def main():
    run_peers = create_parser(__doc__).parse_args().run_peers
    header = ["rows", "classes", "fit, ms", "peer's", "ratio", "predict, ms", "peer's", "ratio"]
    rows = [compare_classifiers(*shape, run_peers) for shape in SHAPES]
    print_table("Naive Bayes", [*header, "largest difference"], rows)


if __name__ == "__main__":
    main()
