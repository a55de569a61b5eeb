from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from casereel.pipeline import sampling
from casereel.video.index import GROUP, VideoIndex


def index_of(steps_s, group_lengths, b_frames=0):
    edges_s = np.cumsum([0, *steps_s]).round(6)
    firsts = np.cumsum([0, *group_lengths])
    firsts = firsts[firsts < len(steps_s)]
    file_order = []
    for first, stop in pairwise([*firsts, len(steps_s)]):
        anchors = sorted({*range(first, stop, b_frames + 1), stop - 1})
        file_order += [first, *(frame for a, b in pairwise(anchors) for frame in (b, *range(a + 1, b)))]
    groups = np.zeros(len(firsts), GROUP)
    groups["first_frame"] = firsts
    return VideoIndex(
        **{"stream": 0, "display": None, "duration_s": edges_s[-1], "damage": None, "started_at": None},
        **{"start_s": edges_s[:-1], "end_s": edges_s[1:], "packet_of_frame": np.argsort(file_order), "groups": groups},
    )


@st.composite
def indexes(draw):
    runs = draw(
        st.lists(
            st.tuples(st.sampled_from([1 / 120, 1 / 30, 1 / 25, 0.3, 4]), st.integers(1, 500)), min_size=1, max_size=4
        )
    )
    lengths = draw(st.lists(st.sampled_from([1, 3, 8, 30, 31, 250]), min_size=1, max_size=6))
    return index_of(
        [step for step, count in runs for _ in range(count)], lengths * 50, draw(st.sampled_from([0, 2, 15]))
    )


def inferred(index, confidence, instruments=(True, True)):
    seen = set()

    def look(frame):
        seen.add(frame)
        return np.array(confidence(frame), np.float32)

    for bounds in sampling.chunk_bounds(index):
        plan = sampling.plan(index, *bounds)
        sampler = sampling.Sampler(index=index, plan=plan, instruments=np.array(instruments), infer=look)
        for left, right in pairwise(plan.grid):
            sampler.refine(sampler.candidates(left, right))
    return sorted(seen)


@given(indexes())
def test_chunks_tile_the_recording_and_start_on_keyframes(index):
    bounds = sampling.chunk_bounds(index)
    assert [frame for first, stop in bounds for frame in range(first, stop)] == list(range(len(index)))
    assert all(index.is_keyframe(first) for first, _ in bounds)


@given(indexes())
def test_the_grid_has_a_frame_a_second(index):
    for first, stop in sampling.chunk_bounds(index):
        plan = sampling.plan(index, first, stop)
        assert (plan.grid[0], plan.grid[-1]) == (first, min(stop, len(index) - 1))
        assert set(plan.grid) <= set(plan.coarse) <= set(plan.fine)
        assert all(b == a + 1 or index.start_s[b] - index.start_s[a] < 1.101 for a, b in pairwise(plan.grid))


STEADY = index_of([1 / 30] * 901, [30] * 31, 2)


def test_a_steady_scene_needs_only_its_keyframes():
    for levels in ([0.9, 0], [0, 0]):
        assert inferred(STEADY, lambda frame, levels=levels: levels) == list(range(0, 901, 30))


@given(st.integers(1, 900))
def test_a_change_is_found_to_the_frame(change):
    seen = inferred(STEADY, lambda frame: [0.9, 0] if frame < change else [0, 0.9])
    assert min(frame for frame in seen if frame >= change) - max(frame for frame in seen if frame < change) == 1
    assert len(seen) <= 31 + 5


def test_a_class_that_hovers_is_watched_on_every_frame_unless_an_instrument_has_the_label():
    assert len(inferred(STEADY, lambda frame: [0.9, 0.22], instruments=(False, True))) == 901
    assert len(inferred(STEADY, lambda frame: [0.9, 0.22])) == 31
