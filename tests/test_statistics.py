"""Cohort statistics, against the sinus study's figures, pingouin and SciPy."""

import numpy as np
import pandas as pd
import pingouin
import pytest
from scipy import stats

from casereel.cohort import estimates, flicker
from casereel.cohort.ledger import Ledger
from casereel.cohort.selection import Grouping
from casereel.report.contents import Cohorts, Survey
from casereel.schema.errors import UsageError
from casereel.schema.spans import seconds
from command import Casereel
from scripts import HEADER, ask, cases, sheet

# The 16 cases of a study of sinus surgery (Pharyvac, 2026): unlabelled %, recorded time, and swaps before smoothing.
STUDY = """33.2 1:59:15 316, 29.6 4:35:53 538, 22.2 3:49:15 631, 26.3 3:32:14 525, 21.3 3:12:00 491, 24.4 1:42:17 285,
    22.2 3:17:30 517, 31.4 2:15:51 360, 22.2 1:48:12 303, 18.3 3:23:21 617, 27.4 1:45:53 321, 29.4 2:29:55 381,
    20.9 3:13:55 638, 26.7 1:33:39 253, 24.4 2:46:47 451, 26.7 1:59:06 322"""
TOOLS = ("nav suction", "forceps", "nav probe")
RATE = 10
NUMBERS = ("r", "p", "ci_low", "ci_high")


def like_the_study(unlabelled_pct, time, swaps):
    idle = round(RATE * seconds(time) * float(unlabelled_pct) / 100)
    bouts = np.array_split(np.arange(RATE * seconds(time) - idle), int(swaps) + 1)
    return [*((TOOLS[number % 3], len(bout) / RATE) for number, bout in enumerate(bouts)), (None, idle / RATE)]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    scripts = {str(number): like_the_study(*row.split()) for number, row in enumerate(STUDY.split(","), 1)}
    casereel = cases(Casereel(tmp_path_factory.mktemp("study") / "store"), scripts, rate=RATE)
    rows = (
        f"{n},{('Lee', 'Kim', 'Ng')[n % 3]},2026-03-{n:02},{'' if n == 1 else 30 + n * n % 17},1" for n in range(1, 17)
    )
    sheet(casereel, "\n".join(["case_id,surgeon,date,age,centre", *rows]))
    return casereel


@pytest.fixture(scope="module")
def frame(study):
    names = ["case_id", "surgeon", "age", "duration_s", "unlabelled_pct", "swap_count"]
    return pd.DataFrame(study.rows(f"SELECT {', '.join(names)} FROM case_metrics ORDER BY date"), columns=names)


def test_the_figures_of_the_sinus_study(study):
    found = ask(study, "stats", "summary", "raw_swap_count", "swap_count", "unlabelled_pct", "unlabelled_s")
    raw, smoothed, share, time = (row["mean"] for row in found)
    assert (round(raw), round(smoothed), round(share, 1), round(time / 60)) == (434, 434, 25.4, 41)
    plain = ask(study, "correlate", "unlabelled_pct", "swap_count")
    partial = ask(study, "correlate", "unlabelled_pct", "swap_count", "--control", "duration_s")
    length = ask(study, "correlate", "unlabelled_pct", "duration_s")
    assert [round(value, 3) for value in (plain["r"], partial["r"], length["r"], length["p"])] == [
        -0.541,
        -0.672,
        -0.278,
        0.298,
    ]
    assert (plain["n"], plain["left_out"]) == (16, 0)


@pytest.mark.parametrize("method", ["pearson", "spearman"])
@pytest.mark.parametrize("control", [[], ["duration_s"], ["duration_s", "age"]])
def test_correlations_agree_with_pingouin(study, frame, method, control, monkeypatch):
    monkeypatch.setitem(pingouin.options, "round.column.CI95", None)
    x, y = "unlabelled_pct", "swap_count"
    ours = ask(study, "correlate", x, y, "--method", method, "--control", ",".join(control))
    theirs = (
        pingouin.partial_corr(frame, x, y, control, method=method)
        if control
        else pingouin.corr(frame[x], frame[y], method=method)
    )
    n, r, interval, p = (theirs[name].iloc[0] for name in ("n", "r", "CI95", "p_val"))
    assert [ours[name] for name in ("n", *NUMBERS)] == pytest.approx([n, r, p, *interval], abs=1e-6)
    assert ours["left_out"] == 16 - n


def test_a_column_of_text_can_be_held_constant(study, frame):
    dummies = pd.get_dummies(frame, columns=["surgeon"], drop_first=True, dtype=float)
    theirs = pingouin.partial_corr(dummies, "duration_s", "swap_count", ["surgeon_Lee", "surgeon_Ng"])
    ours = ask(study, "correlate", "duration_s", "swap_count", "--control", "surgeon")
    assert [ours["r"], ours["p"]] == pytest.approx([theirs["r"].iloc[0], theirs["p_val"].iloc[0]])


def test_groups_and_filters(study, frame):
    found = ask(study, "stats", "summary", "swap_count", "--by", "surgeon", "--where", "date>=2026-03-03")
    for row, (name, own) in zip(found, frame[2:].groupby("surgeon"), strict=True):
        interval = stats.ttest_1samp(own.swap_count, 0).confidence_interval()
        assert (row["group"], row["n"]) == ({"surgeon": name}, len(own))
        assert [row["mean"], row["ci_low"], row["ci_high"]] == pytest.approx([own.swap_count.mean(), *interval])

    def count(*conditions):
        return sum(
            row["n"] for row in ask(study, "stats", "summary", "swap_count", *(f"--where={one}" for one in conditions))
        )

    assert [
        count("surgeon=lee", "Surgeon=NG"),
        count("surgeon!=Lee"),
        count("age="),
        count("swap_count>600", "age<0"),
    ] == [10, 11, 1, 0]
    for wrong in ("surgoen=Lee", "date>3/1/26", "surgeon"):
        with pytest.raises(UsageError):
            count(wrong)


def test_a_reason_stands_in_for_a_number(study):
    assert ask(study, "correlate", "centre", "swap_count")["reason"] == "centre is the same in every case."
    assert "leave nothing" in ask(study, "correlate", "age", "swap_count", "--control", "age")["reason"]
    few = ask(study, "correlate", "age", "swap_count", "--where", "date<2026-03-05")
    assert (few["n"], few["left_out"], few["r"], "at least 4" in few["reason"]) == (3, 1, None, True)
    assert estimates.summary(np.array([3.0, np.nan])).keys() >= {"mean", "reason"}
    assert [row["x"] for row in ask(study, "correlate", "instruments", "swap_count")] == sorted(TOOLS)


def test_learning_curves_and_standing(study, frame):
    (curve,) = ask(study, "stats", "learning")
    cusum = (frame.duration_s - frame.duration_s.mean()).cumsum()
    assert [point["cusum"] for point in curve["points"]] == pytest.approx(list(cusum), abs=1e-6)
    assert (curve["peak"], curve["points"][9]["case_id"]) == (cusum.abs().argmax() + 1, "10")
    assert [curve["trend_r"], curve["trend_p"]] == pytest.approx(list(stats.spearmanr(range(16), frame.duration_s)))
    with pytest.raises(UsageError, match="holds dates"):
        study.here("stats", "learning", "date")
    (worst,) = ask(study, "stats", "standing", "--case", "1")
    assert (worst["idle_pct_percentile"], worst["cases"]) == (100, 16)
    assert worst["idle_pct_median"] == pytest.approx(frame.unlabelled_pct.median())


@pytest.mark.parametrize("question", ["summary", "instruments", "learning", "standing", "flicker", "motion"])
def test_each_prints_as_a_table_and_as_csv(study, question):
    for form in ("table", "csv"):
        assert "Lee" in study.ok("stats", question, "--by", "surgeon", "--format", form).stdout


def swapping(count, blip_s):
    return [("hook", 6), *[("scissors", blip_s), ("hook", 6)] * count]


def test_models_are_pooled_only_on_request_and_can_be_paired(bare, tmp_path):
    cases(bare, {f"a{n}": swapping(n * n, 3) for n in range(5)}, model="old")
    cases(bare, {f"b{n}": swapping(n, 4) for n in range(4)}, model="new")
    apart = ask(bare, "correlate", "duration_s", "swap_count")
    assert (apart["r"], apart["left_out"], [one["n"] for one in apart["apart"]]) == (None, 9, [5, 4])
    assert ask(bare, "correlate", "duration_s", "swap_count", "--pool")["n"] == 9
    assert ask(bare, "correlate", "duration_s", "swap_count", "--model", "new")["n"] == 4
    assert "The models are new, old." in bare.ok("stats", "summary", "--model", "nwe").stderr
    assert [row["swaps_per_hour_percentile"] for row in ask(bare, "stats", "standing", "--case", "a0", "--pool")] == [0]

    (profile := tmp_path / "calm.toml").write_text("[timeline]\nmin_bout_s = 5")
    bare.ok("resmooth", "a1", "a2", "a3", "b1", "--profile", profile)
    assert "several models" in ask(bare, "stats", "paired", "default", "calm")[0]["reason"]
    (found,) = ask(bare, "stats", "paired", "old/default", "calm", "swap_count")
    theirs = stats.ttest_rel([0, 0, 0], [2, 8, 18])
    assert (found["n"], found["left_out"]) == (3, 6)
    assert [found["p"], found["ci_low"], found["ci_high"]] == pytest.approx(
        [theirs.pvalue, *theirs.confidence_interval()]
    )
    bare.here("cases", "relabel", "a1", "0-2", "transition")  # which must not pass for the profile's doing
    (found,) = ask(bare, "stats", "paired", "old/default", "calm", "swap_count")
    assert [pair["case_id"] for pair in found["pairs"]] == ["a2", "a3"]


def test_the_swap_counts_are_those_that_resmoothing_gives(bare, tmp_path):
    script = [*swapping(2, 0.7), *swapping(4, 1.5), *swapping(1, 3), ("grasper", 3), ("clipper", 40), ("hook", 9)]
    (found,) = ask(cases(bare, {"a": script}, rate=10), "stats", "flicker")
    assert [level["swap_count"] for level in found["levels"]] == [16, 12, 4, 2]
    assert [row["bout_count"] for row in found["bout_lengths"]] == [0, 4, 1, 5, 2, 1, 0, 0]
    assert [tuple(pair.values()) for pair in found["pairs"]] == [
        ("hook", "scissors", 5, 4, True),
        ("scissors", "hook", 5, 4, True),
        ("clipper", "hook", 1, 0, False),
        ("hook", "clipper", 1, 0, False),
    ]
    for level in found["levels"]:
        (profile := tmp_path / "p.toml").write_text(f"[timeline]\nmin_bout_s = {level['min_bout_s']}")
        bare.ok("resmooth", "--profile", profile)
        assert bare.column("SELECT swap_count FROM case_metrics") == [level["swap_count"]]


def test_motion_follows_one_of_two_alike_and_is_compared_only_at_one_rate(bare, tmp_path):
    """A hook moves 50 px a second for 10 s, rests for 10 s, and comes back elsewhere. Two graspers never move."""
    for rate in (1, 5):
        rows = [HEADER]
        for number in range(30 * rate + 1):
            time, moved = number / rate, min(number / rate, 10)
            if not 20 < time < 25:
                x, y = (30 * moved, 40 * moved) if time <= 20 else (0, 0)
                rows.append(f"{time},hook,0.9,{x},{y},{x + 10},{y + 10}")
            rows += [
                f"{time},grasper,{0.5 + 0.1 * (number % 2 == side)},{600 * side},0,{600 * side + 9},9"
                for side in (0, 1)
            ]
        (tmp_path / f"{rate}.csv").write_text("\n".join(rows))
    bare.ok("import", "detections", tmp_path / "1.csv", tmp_path / "5.csv")
    assert bare.rows("SELECT sample_hz, class_name, tracked_s, path_px, speed_px_s, still_s FROM motion") == [
        (rate, *row) for rate in (1, 5) for row in (("grasper", 30, 0, 0, 30), ("hook", 25, 500, 20, 15))
    ]
    found = [row for row in ask(bare, "stats", "motion") if row["class_name"] == "hook"]
    assert [(row["sample_hz"], row["path_px"]["n"], row["left_out"]) for row in found] == [(1, 1, 1), (5, 1, 1)]
    assert "moving camera" in bare.ok("stats", "motion").stderr


def test_a_page_lists_the_cases_that_stand_out_with_their_place_among_all(study):
    with study.opened() as store:
        (section,) = Cohorts(store, Ledger().current(store), Survey(), most_cases=2).contents()["sections"]
    listed = [(row["case_id"], round(idle), round(swaps)) for row, idle, swaps in section["listed"]]
    assert listed == [("1", 100, 33), ("13", 7, 100)]


def test_a_running_service_forgets_the_swaps_of_an_erased_case(bare):
    ledger = Ledger()

    def pairs():
        with bare.opened() as store:
            (found,) = flicker.check_swaps(ledger.current(store), Grouping())
        return [(pair.from_label, pair.to_label, pair.swap_count) for pair in found.pairs]

    cases(bare, {"a": [("hook", 5), ("clipper", 5)], "b": [("hook", 6), ("clipper", 5), ("hook", 5)]}, rate=10)
    assert pairs() == [("hook", "clipper", 2), ("clipper", "hook", 1)]
    bare.ok("cases", "erase", "b", "--yes")
    assert pairs() == [("hook", "clipper", 1)]


def test_resmooth_can_leave_a_case_out(bare, tmp_path):
    cases(bare, {"a": [("hook", 5)], "b": [("hook", 6)]})
    (profile := tmp_path / "calm.toml").write_text("[timeline]\nmin_bout_s = 2")
    bare.ok("resmooth", "--profile", profile, "--except", "a")
    assert bare.rows("SELECT case_id, profile FROM case_metrics") == [("a", "default"), ("b", "calm")]
    assert "nobody" in bare.call("resmooth", "--except", "nobody", status=2).stderr
