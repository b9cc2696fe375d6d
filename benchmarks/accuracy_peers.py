"""The peer classifiers. Each maps training rows and test features to [row, class] probabilities.

Libraries run with their default settings. Naive Bayes, TAN and AODE discretize a numeric column
into five equal-frequency bins, treat a missing value as a state, and use add-one smoothing.
"""

from functools import wraps

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.special import logsumexp, softmax, xlogy
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
lazy import lightgbm

from benchmarks.accuracy_datasets import TARGET
from benchmarks.harness import call_peer


def _adapt_peer(predict):
    """Call `predict(train_features, labels, test_features)` with consecutive integer labels, and
    give probability zero to each class that is absent from the training rows."""

    @wraps(predict)
    def predict_all_classes(train, test):
        seen_classes, labels = np.unique(train[TARGET].cat.codes, return_inverse=True)
        probabilities = np.zeros((len(test), len(train[TARGET].cat.categories)))
        probabilities[:, seen_classes] = (
            predict(train.drop(columns=TARGET), labels, test) if len(seen_classes) > 1 else 1
        )
        return probabilities

    return predict_all_classes


def _list_categorical_columns(frame):
    return list(frame.select_dtypes("category"))


@_adapt_peer
def predict_with_lightgbm(train, labels, test):
    return lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(train, labels).predict_proba(test)


@_adapt_peer
def predict_with_early_stopped_lightgbm(train, labels, test):
    class_count = int(labels.max()) + 1
    task = {"objective": "multiclass", "num_class": class_count} if class_count > 2 else {}
    parameters = {"objective": "binary", "num_threads": 1, "verbose": -1, **task}
    callbacks = [lightgbm.early_stopping(20, verbose=False)]
    history = lightgbm.cv(
        parameters, lightgbm.Dataset(train, labels), 1000, nfold=3, callbacks=callbacks
    )
    round_count = len(next(iter(history.values())))
    booster = lightgbm.train(parameters, lightgbm.Dataset(train, labels), round_count)
    probabilities = booster.predict(test)
    return probabilities if class_count > 2 else np.column_stack([1 - probabilities, probabilities])


@_adapt_peer
def predict_with_catboost(train, labels, test):
    categorical_names = _list_categorical_columns(train)

    def convert_to_arrays(frame):
        return {
            name: (column.cat.codes if name in categorical_names else column).to_numpy()
            for name, column in frame.items()
        }

    arguments = convert_to_arrays(train), labels, convert_to_arrays(test), categorical_names
    return call_peer("predict_with_catboost", *arguments)


@_adapt_peer
def predict_with_logistic_regression(train, labels, test):
    imputer = SimpleImputer(strategy="median", add_indicator=True)
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), _list_categorical_columns(train)),
        remainder=make_pipeline(imputer, StandardScaler()),
    )
    model = make_pipeline(encoder, LogisticRegression(max_iter=1000))
    return model.fit(train, labels).predict_proba(test)


@_adapt_peer
def predict_base_rate(train, labels, test):
    return np.bincount(labels) / len(labels)


class _DiscretizedSplit:
    """Discretized training and test rows, and the terms of the Bayesian network classifiers."""

    def __init__(self, train, labels, test):
        self.labels, self.class_count = labels, labels.max() + 1
        encoded = [self._encode_column(train[name], test[name]) for name in train]
        self.train_codes, self.test_codes = zip(*encoded, strict=True)
        self.cardinalities = [max(codes.max() for codes in pair) + 1 for pair in encoded]
        self.columns = range(len(encoded))
        self.log_prior = np.log(np.bincount(labels) + 1.0)

    @staticmethod
    def _encode_column(train, test):
        if train.dtype == "category":
            codes = np.concatenate([train.cat.codes, test.cat.codes])
        else:
            edges = np.unique(train.quantile([0.2, 0.4, 0.6, 0.8]))
            values = np.concatenate([train, test]).astype(float)
            codes = np.where(np.isnan(values), -1, np.searchsorted(edges, values))
        return np.split(np.unique(codes, return_inverse=True)[1], [len(train)])

    def count_rows(self, *columns):
        """Return the contingency table [*columns, class]."""
        shape = (*(self.cardinalities[column] for column in columns), self.class_count)
        codes = (*(self.train_codes[column] for column in columns), self.labels)
        flat_indices = np.ravel_multi_index(codes, shape)
        return np.bincount(flat_indices, minlength=np.prod(shape)).reshape(shape)

    def compute_log_likelihood(self, child, *parents):
        """Return log P(`child` | `parents`, class), as [test row, class]."""
        counts = self.count_rows(child, *parents) + 1.0
        codes = tuple(self.test_codes[column] for column in (child, *parents))
        return np.log(counts / counts.sum(axis=0))[codes]

    def compute_mutual_information(self, first, second):
        """Return that of two columns given the class, up to a constant shift and scale."""
        counts = self.count_rows(first, second)
        joint, *marginals = (xlogy(c, c).sum() for c in (counts, counts.sum(0), counts.sum(1)))
        return joint - marginals[0] - marginals[1]


@_adapt_peer
def predict_with_naive_bayes(train, labels, test):
    split = _DiscretizedSplit(train, labels, test)
    return softmax(split.log_prior + sum(map(split.compute_log_likelihood, split.columns)), axis=1)


@_adapt_peer
def predict_with_tan(train, labels, test):
    split = _DiscretizedSplit(train, labels, test)
    weights = np.array(
        [[split.compute_mutual_information(i, j) for i in split.columns] for j in split.columns]
    )
    _, parents = breadth_first_order(minimum_spanning_tree(weights.max() + 1 - weights), 0, False)
    terms = (split.compute_log_likelihood(child, parents[child]) for child in split.columns[1:])
    return softmax(split.log_prior + split.compute_log_likelihood(0) + sum(terms), axis=1)


@_adapt_peer
def predict_with_aode(train, labels, test):
    split = _DiscretizedSplit(train, labels, test)
    members = [
        split.compute_log_likelihood(parent)
        + sum(split.compute_log_likelihood(i, parent) for i in split.columns if i != parent)
        for parent in split.columns
    ]
    return softmax(split.log_prior + logsumexp(members, axis=0), axis=1)


PEERS = {
    "naive Bayes": predict_with_naive_bayes,
    "TAN": predict_with_tan,
    "AODE": predict_with_aode,
    "logistic regression": predict_with_logistic_regression,
    "CatBoost": predict_with_catboost,
    "LightGBM": predict_with_lightgbm,
    "LightGBM, stopped early": predict_with_early_stopped_lightgbm,
    "base rate": predict_base_rate,
}
