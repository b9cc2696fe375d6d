import numpy as np
import pytest
from sklearn import metrics

from likelier.learning.metrics import PerRowScores, compute_calibration_curve


@pytest.mark.parametrize("class_count", [2, 4])
def test_weighted_scores_agree_with_scikit_learn(class_count):
    rng = np.random.default_rng(class_count)
    # Repeated rows give the AUC ties.
    probabilities = rng.dirichlet(np.ones(class_count), 30)[rng.integers(30, size=400)]
    labels, weights = rng.multinomial(1, probabilities).argmax(axis=1), rng.random(400)
    scores = PerRowScores.from_predictions(probabilities, labels, weights)

    def approximate_metric(metric, predictions, **options):
        return pytest.approx(metric(labels, predictions, sample_weight=weights, **options))

    y_score = probabilities[:, 1] if class_count == 2 else probabilities
    brier_score, accuracy = map(scores.compute_mean, (scores.squared_errors, scores.is_correct))
    assert scores.log_loss == approximate_metric(metrics.log_loss, probabilities)
    assert brier_score == approximate_metric(metrics.brier_score_loss, y_score)
    assert accuracy == approximate_metric(metrics.accuracy_score, probabilities.argmax(axis=1))
    assert scores.auc == approximate_metric(metrics.roc_auc_score, y_score, multi_class="ovr")


def test_rows_of_different_folds_are_never_ranked_against_each_other():
    def score_constant(rate, labels):
        probabilities = np.tile([1 - rate, rate], (3, 1))
        return PerRowScores.from_predictions(probabilities, np.array(labels), np.ones(3))

    folds = [score_constant(0.6, [0, 0, 1]), score_constant(0.4, [0, 1, 1])]
    assert PerRowScores.concatenate_folds(folds).auc == 0.5


@pytest.mark.parametrize("class_count", [2, 3])
def test_true_probabilities_are_calibrated(class_count):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(class_count), 50_000)
    labels = rng.multinomial(1, probabilities).argmax(axis=1)
    scores = PerRowScores.from_predictions(probabilities, labels, np.ones(50_000))
    predicted, observed, row_counts = np.array(compute_calibration_curve(scores, 50_000)).T
    assert row_counts.tolist() == [5000] * 10
    standard_errors = np.sqrt(predicted * (1 - predicted) / row_counts)
    assert (np.abs(observed - predicted) < 4 * standard_errors).all()
