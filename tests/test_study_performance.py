"""Performance measures, and the plots of a study."""

import pickle
from fractions import Fraction

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from restrap.studies import study
from restrap.studies.moments import Moments

FIELDS = "estimate", "standard_error", "low", "high", "pvalue"


def given(*rows):
    supply = iter(rows)
    return study(lambda rng: {"m": dict(zip(FIELDS, next(supply), strict=True))}, {}, len(rows))


def test_measures_by_hand():
    """The estimates have mean 3 and variance 4. The variances 1, 1 and 25 have 9 and 192."""
    result = given((1, 1, 0, 2, 0.05), (3, 1, 2, 6, 0.06), (5, 5, 3, 9, 0.5), (None,) * 5)
    rate_error = (2 / 27) ** 0.5
    expected = {
        "bias": (1, 2 / 3**0.5),
        "empirical_se": (2, 1),
        "mse": (11 / 3, 8 / 3),
        "model_se": (3, (192 / (4 * 3 * 9)) ** 0.5),
        "relative_error": (50, 150 * (192 / (4 * 3 * 81) + 1 / 4) ** 0.5),
        "coverage": (2 / 3, rate_error),
        "width": (4, 2 / 3**0.5),
        "power": (1 / 3, rate_error),
    }
    (row,) = result.performance(2).to_frame().to_dict("records")
    assert (row["method"], row["n_values"]) == ("m", 3)
    for name, pair in expected.items():
        assert_allclose((row[name], row[f"{name}_mc_error"]), pair, err_msg=name)
    assert result.performance(significance=0.06).power["m"] == 2 / 3


def test_measures_and_their_errors_match_normal_theory():
    """200 copies of one study. Each check has a false-alarm rate under 1e-5."""
    n, critical = 30, stats.t(29).ppf(0.975)

    def trial(rng, copy):
        mean, se = rng.normal(0.4, n**-0.5), (rng.chisquare(n - 1) / (n - 1) / n) ** 0.5
        low, high = mean - critical * se, mean + critical * se
        return {"t": dict(zip(FIELDS, (mean, se, low, high, low <= 0 <= high), strict=True))}

    performance = study(trial, {"copy": range(200)}, 200, rng=1).performance(0.4)
    shifted = stats.nct(n - 1, 0.4 * n**0.5)
    theory = {"bias": 0, "empirical_se": n**-0.5, "mse": 1 / n, "model_se": n**-0.5}
    theory |= {"relative_error": 0, "coverage": 0.95, "power": shifted.sf(critical)}
    for name, true in theory.items():
        values, errors = getattr(performance, name)["t"], performance.monte_carlo_error[name]["t"]
        assert abs(values.mean() - true) < 6 * values.std() / 200**0.5, name
        assert 0.75 < errors.mean() / values.std() < 1.3, name


def test_each_measure_uses_the_trials_that_have_its_fields():
    result = given((1, None, -np.inf, 0, 1), (3, 2, 1, np.inf, None), (7, 2, None, 5, None))
    performance = result.performance(2)
    counts = {name: each["m"].item() for name, each in performance.n_values.items()}
    assert (counts["bias"], counts["relative_error"], counts["coverage"]) == (3, 2, 2)
    assert_allclose(performance.relative_error["m"], 100 * (2 / 8**0.5 - 1))
    assert (performance.coverage["m"], performance.width["m"]) == (0.5, np.inf)
    assert performance.power["m"] == 0


def test_equal_but_for_rounding_is_equal_as_in_coverage_and_power():
    performance = given(*[(0.1, 1, 0.1 + 0.2, 1, 1 - 0.95)] * 7).performance(0.3)
    assert (performance.coverage["m"], performance.power["m"]) == (1, 1)
    assert performance.empirical_se["m"] == 0


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_a_spread_whose_square_is_no_double(scale):
    performance = given(*[(k * scale, 1, 0, 1, 1) for k in (1, 3, 5)]).performance()
    assert_allclose(performance.empirical_se["m"], 2 * scale)


def test_a_scipy_result_is_a_method():
    result = study(lambda rng: {"t": stats.ttest_1samp([4, 5, 6], 0)}, {}, 2)
    assert result.performance().power["t"] == 1


def test_methods_may_differ_in_fields_and_truth():
    def trial(rng, method):
        return {"a.b": {"estimate": [1, 5]}, "<test>": {"pvalue": 0}, "seconds": 1}

    result = study(trial, {"method": [7]}, 2)
    performance = pickle.loads(pickle.dumps(result.performance({"a.b[1]": "method"})))
    assert performance.methods == ["a.b[0]", "a.b[1]", "<test>"]
    frame = performance.to_frame()
    assert frame["method_"].tolist() == performance.methods
    assert_array_equal(frame[["bias", "power"]], [[np.nan, np.nan], [-2, np.nan], [np.nan, 1]])
    assert "&lt;test&gt;" in performance._repr_html_()


def test_one_method_needs_no_name():
    frame = study(lambda rng: {"estimate": 3}, {}, 2).performance(1).to_frame()
    assert "method" not in frame
    assert frame["bias"].tolist() == [2]


def intervals(rng, n, shape, design):
    x = rng.normal()
    return {name: {"low": x - k, "high": x + k} for name, k in {"_a": 1, "$b": 2}.items()}


@pytest.fixture
def result():
    yield study(
        intervals, {"design": ["x", "y"], "shape": [1, 2, 3], "n": [40, 5, 10, 20]}, 20, rng=1
    )
    plt.close("all")


def drawn(ax):
    return [bars.lines[0].get_xydata() for bars in ax.containers]


def test_methods_get_colours_and_other_entries_get_panels(result):
    performance = result.performance(0, confidence_level=0.9)
    axes = performance.plot()
    assert [ax.get_title() for ax in axes[0]] == ["shape=1", "shape=2", "shape=3"]
    assert [ax.texts[0].get_text() for ax in axes[:, -1]] == ["design=x", "design=y"]
    assert [text.get_text() for text in axes[0, 0].figure.legends[0].texts] == ["_a", r"\$b"]
    for method, place in ("_a", 0), ("$b", 1):
        rates = performance.coverage[method].reshape(6, 4)[:, [1, 2, 3, 0]]
        for ax, rate in zip(axes.flat, rates, strict=True):
            assert_array_equal(drawn(ax)[place], np.c_[[5, 10, 20, 40], rate])
            assert list(ax.lines[-1].get_ydata()) == [0.9, 0.9]
    axes[0, 0].figure.canvas.draw()


def test_roles_and_axes_may_be_chosen(result):
    axes = Figure().subplots(4, 2)
    performance = result.performance(0)
    shown = performance.plot("coverage", x="shape", color="design", row="n", col="method", ax=axes)
    assert (shown == axes).all()
    assert_array_equal(drawn(axes[1, 1])[1][:, 1], performance.coverage["$b"][13::4])
    axes = result.plot(outcome="_a.low", color="shape", col="design", nominal=-1)
    assert axes.shape == (1, 2)
    assert_array_equal(drawn(axes[0, 1])[2][0], [5, result.summary().mean["_a.low"][21]])


def test_an_entry_that_another_fixes_gets_no_panels():
    cells = [{"n": n, "shape": -n, "design": "x"} for n in (1, 2, 3)]
    ax = Figure().subplots()
    study(intervals, cells, 5).performance(0).plot(ax=ax)
    assert [len(line) for line in drawn(ax)] == [3, 3]


def test_zip_plot_puts_the_misses_on_top():
    rows = [(0, 0, *ends, 0) for ends in [(1, 2), (-1, 1), (-9, -8), (-1, 3), (None, 1)]]
    ax = given(*rows).performance(0).zip_plot(ax=Figure().subplots())
    (lines,) = ax.collections
    segments = np.array(lines.get_segments())
    assert_array_equal(segments[:, :, 0], [(-1, 1), (-1, 3), (1, 2), (-9, -8)])
    assert_array_equal(segments[:, 0, 1], [12.5, 37.5, 62.5, 87.5])
    colors = [to_hex(color) for color in lines.get_colors()]
    assert colors[0] == colors[1] != colors[2] == colors[3]


@pytest.mark.parametrize("ends", [(None, None), (-np.inf, np.inf), (0, 0), (1, np.inf)])
def test_plots_survive_odd_intervals(ends):
    performance, figure = given((0, 0, *ends, 0)).performance(0), Figure()
    performance.zip_plot(ax=figure.add_subplot(121))
    performance.plot("width", ax=figure.add_subplot(122))
    figure.draw_without_rendering()
    assert "coverage" in repr(performance)


def test_zip_plot_picks_conditions_and_methods(result):
    axes = result.performance(0).zip_plot({"n": [5, 10], "shape": 2.0, "method": "$b"})
    assert axes.shape == (4, 1)
    lows = [segment[0, 0] for segment in axes[3, 0].collections[0].get_segments()]
    assert sorted(lows) == sorted(result.outcomes["$b.low"][18])


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda r: r.performance({"c": 0}), "truth names 'c', but the methods"),
        (lambda r: r.performance(0, significance=5), "significance"),
        (lambda r: r.performance(0, confidence_level=95), "confidence_level"),
        (lambda r: r.performance().plot(), "'low' and 'high', and a truth"),
        (lambda r: r.performance(0).plot("bias"), "returns 'estimate'"),
        (lambda r: r.performance(0).plot("rmse"), "measure must be one of"),
        (lambda r: r.performance(0).plot(x="size"), "x must be one of"),
        (lambda r: r.performance(0).plot(x="n", row="n"), "row is 'n', which already"),
        (lambda r: r.performance(0).plot(ax=Figure().subplots()), "2 by 3 Axes"),
        (lambda r: r.performance(0).zip_plot({"n": [5, 6]}), "where asks for n"),
        (lambda r: r.performance(0).zip_plot({"size": 5}), "where names 'size'"),
        (lambda r: study(lambda rng: {"x": 1}, {}, 1).performance(0), "outcomes are"),
        (lambda r: study(lambda rng: {"low": 1}, {}, 1, keep=False).performance(0), "keep=True"),
    ],
)
def test_bad_arguments(result, use, message):
    with pytest.raises(ValueError, match=message):
        use(result)


def test_many_values_are_summed_exactly():
    rng = np.random.default_rng(1)
    values, moments = rng.normal(size=200) * 10.0 ** rng.integers(-300, 300, 200), Moments(4)
    values[:5] = 0, 5e-324, -1e-310, np.finfo(float).max, -np.nextafter(2.0**-22, 0)
    moments.add(np.append(values, np.nan))
    units = [Fraction(value) * 2**1075 for value in values]
    assert moments.sums == [sum(each**power for each in units) for power in range(5)]


def test_a_bias_too_large_for_a_float_is_infinite():
    result = study(lambda rng: {"estimate": 1.7e308}, {}, 2)
    assert result.summary(-1.7e308).bias["estimate"] == np.inf
