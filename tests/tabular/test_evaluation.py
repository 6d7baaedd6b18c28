"""Answers in other shapes, the scorers, and the report."""

import pickle

import matplotlib
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import stats
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import uqlib
from uqlib import metrics, scorers
from uqlib.learners import Ridge

SOURCE = np.random.default_rng(0)
X = pd.DataFrame(SOURCE.normal(size=(3000, 2)), np.arange(3000)[::-1], ["signal", "noise"])
Y = 3 * X.signal + SOURCE.normal(size=3000)
NEW, TRUTH = X[1000:], Y.iloc[1000:]


def ridge():
    return uqlib.CrossFitRegressor(Ridge(), random_state=0)


@pytest.fixture(scope="module")
def model():
    return ridge().fit(X[:1000], Y.iloc[:1000])


def test_intervals_and_spreads_pass_through_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), ridge()).fit(X[:1000], Y.iloc[:1000])
    prediction, interval = pipeline.predict(NEW, return_interval=0.8)
    np.testing.assert_array_equal(prediction, pipeline.predict(NEW))
    assert metrics.picp(TRUTH, interval) == pytest.approx(0.8, abs=0.04)
    assert pipeline.predict(NEW, return_std=True)[1].mean() == pytest.approx(1, abs=0.08)
    with pytest.raises(ValueError, match="one of"):
        pipeline.predict(NEW, return_interval=0.9, return_std=True)


def test_validation_rows_pass_a_pipelines_scaler_with_transform_input():
    with sklearn.config_context(enable_metadata_routing=True):
        last = ridge().set_fit_request(X_val=True, y_val=True)
        pipeline = make_pipeline(StandardScaler(), last, transform_input=["X_val"])
        pipeline.fit(100 * X[:500], Y.iloc[:500], X_val=100 * X[500:1000], y_val=Y.iloc[500:1000])
        assert np.diff(pipeline[-1].predict_interval(pipeline[0].transform(100 * NEW))).mean() < 4


def test_a_frame_has_the_index_and_every_answer(model):
    frame = model.predict_frame(NEW, 0.8)
    assert frame.index.equals(NEW.index)
    answers = model.predict(NEW), model.predict_interval(NEW, 0.8), *model.predict_uncertainty(NEW)
    np.testing.assert_array_equal(frame, np.column_stack(answers))


def test_scorers_are_minus_the_metrics(model):
    found, q = model.predict_distribution(NEW), (0.1, 0.7)
    for scorer, loss in {
        scorers.interval_score(0.8): metrics.interval_score(TRUTH, found.interval(0.8), 0.8),
        scorers.crps(): metrics.crps(TRUTH, found),
    }.items():
        assert pickle.loads(pickle.dumps(scorer))(model, NEW, TRUTH) == pytest.approx(-loss)
    loss = metrics.tilted_loss(TRUTH, found.quantile(q), q) / 2
    assert scorers.pinball(q)(model, NEW, TRUTH) == pytest.approx(-loss)


def test_scorers_serve_a_search_and_importances():
    pipeline, scorer = make_pipeline(StandardScaler(), ridge()), scorers.interval_score()
    search = GridSearchCV(pipeline, {"crossfitregressor__cv": [2, 3]}, scoring=scorer, cv=2)
    search.fit(X[:300], Y.iloc[:300])
    found = permutation_importance(search, NEW, TRUTH, scoring=scorer, n_repeats=1, random_state=0)
    assert found.importances_mean[0] > 10 > 0.2 > abs(found.importances_mean[1])
    with pytest.raises(TypeError, match="predicts no distribution"):
        scorer(StandardScaler(), NEW, TRUTH)


def test_evaluate_finds_the_group_that_is_not_covered(model):
    town = np.resize(["Ayr", "<b>$a_$b_$</b>", None], len(NEW))
    truth = TRUTH + 2 * (town == "Ayr")
    report = uqlib.evaluate(model, NEW.assign(town=town), truth, by=["town", "noise"])
    own, interval = report.table.loc["town", "Ayr"], model.predict_interval(NEW[::3])
    assert own.coverage == metrics.picp(truth[::3], interval)
    assert own["interval score"] == pytest.approx(metrics.interval_score(truth[::3], interval, 0.9))
    wilson = stats.binomtest(round(own.coverage * own.rows), 667).proportion_ci(method="wilson")
    assert (own["coverage low"], own["coverage high"]) == pytest.approx(wilson)
    assert report.table.groupby("by").rows.sum().eq(len(NEW)).all()
    assert any("where town is Ayr" in problem for problem in report.problems)
    assert "<b>" not in report._repr_html_() and "(empty)" in repr(report)
    matplotlib.use("Agg")
    report.plot()[0].figure.canvas.draw()
    assert not uqlib.evaluate(model, NEW, TRUTH, by=town).problems
    with pytest.raises(ValueError, match="by must name"):
        uqlib.evaluate(model, NEW, TRUTH, by="region")
