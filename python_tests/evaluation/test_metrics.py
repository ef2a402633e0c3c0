import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from wgpnn_fast.evaluation.metrics import auroc, calibration_error, risk_coverage_area


def test_calibration_error_weighs_bins_by_their_facts():
    confidence = np.array([0.1, 0.1, 0.1, 0.95, 1.0])
    correct = np.array([0.0, 0, 1, 1, 0])
    assert calibration_error(confidence, correct) == pytest.approx((abs(0.3 - 1) + abs(1.95 - 1)) / 5)


def test_risk_coverage_area_follows_the_order_of_confidence():
    area = risk_coverage_area(np.array([0.2, 0.9, 0.5]), np.array([0.0, 1, 0]))
    assert area == pytest.approx((0 + 1 / 2 + 2 / 3) / 3)


@pytest.mark.parametrize("correct", [[1.0, 0, 0, 0], [0.0, 0, 0, 1]])
def test_tied_confidence_gets_no_credit_from_the_order_of_facts(correct):
    assert risk_coverage_area(np.full(4, 0.5), np.array(correct)) == pytest.approx(0.75)


@given(seed=st.integers(0, 1000), levels=st.integers(1, 30))
def test_auroc_matches_scikit_learn(seed, levels):
    random = np.random.default_rng(seed)
    sureness = random.integers(levels, size=50)
    correct = np.append([0.0, 1.0], random.integers(2, size=48))
    assert auroc(sureness, correct) == pytest.approx(roc_auc_score(correct, sureness))


def test_auroc_is_undefined_without_a_wrong_forecast():
    assert auroc(np.array([0.1, 0.2]), np.ones(2)) is None
