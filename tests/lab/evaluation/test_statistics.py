"""Our intervals, against scipy, statsmodels and chance."""

import random
from types import SimpleNamespace

import pytest

from nbagent.lab.evaluation.differences import Difference, paired_interval
from nbagent.lab.evaluation.scores import wilson

stats = pytest.importorskip("scipy.stats")
proportion = pytest.importorskip("statsmodels.stats.proportion")
weightstats = pytest.importorskip("statsmodels.stats.weightstats")


def rows(*cases):
    """Each case is a text of its repeats: 1 passed, 0 failed, and ? has no verdict."""
    verdicts = {"1": True, "0": False, "?": None}
    return [
        SimpleNamespace(number=number, passed=verdicts[each])
        for number, case in enumerate(cases, 1)
        for each in case
    ]


def changed(better, worse, cases):
    same = "1" * (cases - better - worse)
    return Difference.of(rows(*"0" * better, *"1" * worse, *same), rows(*"1" * better, *"0" * worse, *same))


@pytest.mark.parametrize("count", [1, 2, 7, 40, 1000])
def test_wilsons_interval_is_that_of_scipy_and_statsmodels(count):
    for passed in {0, 1, count // 3, count - 1, count}:
        ours = wilson(passed / count, count)
        assert ours == pytest.approx(proportion.proportion_confint(passed, count, method="wilson"), abs=1e-7)
        assert ours == pytest.approx(stats.binomtest(passed, count).proportion_ci(method="wilson"), abs=1e-7)


@pytest.mark.parametrize("changes", [[0] * 30, [1] * 9 + [-1] * 2 + [0] * 29, [1 / 3, -2 / 3, 1, 0, 0.5] * 3])
def test_the_paired_interval_is_statsmodels_normal_one_with_a_case_added_on_each_side(changes):
    padded = weightstats.DescrStatsW([*changes, 1, -1])
    spread = stats.norm.ppf(0.975) * padded.std / padded.nobs**0.5
    assert paired_interval(changes) == pytest.approx((padded.mean - spread, padded.mean + spread), abs=1e-7)


def test_the_paired_interval_gives_the_published_example():
    # Fagerland, Lydersen and Laake, Statistics in Medicine 33 (2014): 21 children, of whom 1 and 7 changed.
    assert changed(1, 7, 21).interval == pytest.approx((-0.508, -0.013), abs=5e-4)


@pytest.mark.parametrize("cases", [20, 60])
def test_the_verdict_agrees_with_the_exact_sign_test_wherever_that_is_clear(cases):
    for better in range(1, 14):
        for worse in range(min(better, 7) + 1):
            p = stats.binomtest(better, better + worse).pvalue
            verdicts = changed(better, worse, cases).verdict, changed(worse, better, cases).verdict
            if p < 0.04:
                assert verdicts == ("better", "worse")
            elif p > 0.1:
                assert set(verdicts) == {"too close to call"}


@pytest.mark.parametrize("cases", [3, 5, 10, 25, 60])
def test_the_interval_holds_the_true_gain_about_95_times_in_100(cases):
    counts = [(b, w, cases - b - w) for b in range(cases + 1) for w in range(cases + 1 - b)]
    intervals = [paired_interval([1] * b + [-1] * w + [0] * same) for b, w, same in counts]
    coverages = []
    for better in (0, 0.02, 0.1, 0.25, 0.5):
        for worse in (0, 0.02, 0.1, 0.25):
            chances = stats.multinomial.pmf(counts, cases, [better, worse, 1 - better - worse])
            coverages.append(chances[[low <= better - worse <= high for low, high in intervals]].sum())
    assert min(coverages) > 0.925
    assert sum(coverages) / len(coverages) > 0.95


@pytest.mark.parametrize(("cases", "repeats", "gain"), [(8, 3, 0), (8, 3, 0.3), (40, 3, 0), (40, 5, 0.15)])
def test_with_repeats_that_agree_within_a_case_it_holds_the_gain_as_often(cases, repeats, gain):
    chance = random.Random(0)

    def runs(rates):
        return rows(*("".join("01"[chance.random() < rate] for _ in range(repeats)) for rate in rates))

    held = 0
    for _ in range(400):
        before = [chance.betavariate(0.3, 0.3) for _ in range(cases)]  # Most cases are easy or hard.
        after = [1 if chance.random() < 2 * gain else rate for rate in before]
        low, high = Difference.of(runs(before), runs(after)).interval
        held += low <= gain <= high
    assert held / 400 > 0.93


def test_repeats_are_averaged_and_a_case_without_a_verdict_on_one_side_is_left_out():
    difference = Difference.of(rows("00", "11", "1?", "??", "01", "1"), rows("1111", "10", "1", "11", "10"))
    assert (difference.before, difference.after, difference.gain) == (0.625, 0.75, 0.125)
    assert (difference.cases, difference.better, difference.worse) == (4, (1,), (2,))


def test_cases_that_all_agree_do_not_prove_the_variants_equal():
    assert repr(changed(0, 0, 10)) == (
        "Too close to call: from 100% to 100% on 10 cases, 0 points (95% interval -23 to +23). "
        "No case changed."
    )


def test_a_difference_is_told_in_plain_words():
    assert repr(changed(7, 1, 21)) == (
        "Better: from 67% to 95% on 21 cases, +29 points (95% interval +1 to +51). "
        "Better on 7 cases: 1, 2, 3, 4, 5, 6, 7. Worse on 1 case: 8."
    )


def test_with_no_case_in_common_there_are_no_figures():
    difference = Difference.of(rows("1", "?"), rows("?", "0"))
    assert (difference.gain, difference.interval, difference.verdict) == (None, None, "too close to call")
    assert "no case has a verdict on both sides" in difference.html
