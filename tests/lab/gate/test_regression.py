"""What counts as a regression, against statsmodels and chance."""

import random

import pytest

from nbagent.lab.gate.regression import Change

tables = pytest.importorskip("statsmodels.stats.contingency_tables")


def change(before, after):
    """Each word is a case, and each digit a run of it."""
    sides = ([[digit == "1" for digit in case] for case in side.split()] for side in (before, after))
    return Change.of(*(dict(enumerate(side, 1)) for side in sides))


def test_without_repeats_the_chance_is_half_of_mcnemars():
    found = change("1 " * 7 + "0 " * 2 + "1 0 " * 5, "0 " * 7 + "1 " * 2 + "1 0 " * 5)
    mcnemar = tables.mcnemar([[5, 7], [2, 5]], exact=False, correction=False)
    assert found.chance == pytest.approx(mcnemar.pvalue / 2)


def test_with_repeats_it_is_half_of_mantel_and_haenszels():
    before, after = "111 110 100 111 011", "00 10 11 01 00"
    strata = [
        [[side.count("1"), side.count("0")] for side in pair]
        for pair in zip(before.split(), after.split(), strict=True)
    ]
    expected = tables.StratifiedTable(strata).test_null_odds().pvalue / 2
    assert change(before, after).chance == pytest.approx(expected)


@pytest.mark.parametrize(
    ("before", "after", "is_regression"),
    [
        ("1 1 1", "0 0 0", True),
        ("1 1 1 1 1 1 1 1", "1 1 1 1 1 0 0 0", True),
        ("1 1 1 1 1 1 1 1", "1 1 1 1 1 1 0 0", False),
        ("1 1 1 1 1 0 0 0", "0 0 0 0 1 1 1 1", False),
        ("111 111 111", "111 111 000", True),
        ("111 111 111", "111 111 011", False),
        ("11111 11111 11111", "1 1 0", False),
        ("0 0 0 0", "1 1 1 1", False),
        ("1 0", "1 0", False),
    ],
)
def test_a_small_suite_fails_on_a_clear_break_and_not_on_a_flip(before, after, is_regression):
    assert change(before, after).is_regression is is_regression


@pytest.mark.parametrize("repeats", [(1, 1), (3, 3), (1, 3), (3, 1)])
@pytest.mark.parametrize(("cases", "rate"), [(8, 0.5), (8, 0.9), (50, 0.5), (50, 0.97)])
def test_noise_alone_seldom_raises_an_alarm(cases, rate, repeats):
    chance = random.Random(0)

    def run(times):
        return {number: [chance.random() < rate for _ in range(times)] for number in range(cases)}

    alarms = sum(Change.of(*map(run, repeats)).is_regression for _ in range(600))
    assert alarms / 600 < 0.08
