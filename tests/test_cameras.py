import av
import numpy as np
import pytest
from scipy.signal import fftconvolve

import scripts
from casereel.demo.operation import MODEL
from casereel.schema.errors import CasereelError
from casereel.video import sound
from films import act

RATE = 16_000


def theatre(seconds, seed=0):
    """Clinks and syllables at random, over a monitor's steady beep."""
    rng, time_s = np.random.default_rng(seed), np.arange(round(seconds * RATE)) / RATE
    heard = 0.3 * np.sin(2 * np.pi * 880 * time_s) * (time_s % 0.8 < 0.1)
    for start in rng.integers(0, len(heard) - RATE // 2, int(2 * seconds)):
        own_s = time_s[: rng.integers(RATE // 20, RATE // 3)]
        tone = np.sin(2 * np.pi * rng.uniform(200, 3000) * own_s) + rng.normal(0, 0.5, len(own_s))
        heard[start : start + len(own_s)] += rng.uniform(0.1, 1) * tone * np.exp(-own_s * rng.uniform(5, 40))
    return heard


def microphone(heard, seed):
    """With its own noise, its own reverberation, and one strong echo."""
    rng = np.random.default_rng(seed)
    room = rng.normal(0, 0.02, RATE // 3) * np.exp(-np.arange(RATE // 3) / (0.08 * RATE))
    room[0], room[rng.integers(RATE // 20, RATE // 6)] = 1, 0.6
    return fftconvolve(heard, room)[: len(heard)] + rng.normal(0, 0.1, len(heard))


def recorded(path, heard):
    with av.open(path, "w") as container:
        video = container.add_stream("libx264", 5, {"preset": "ultrafast"}, width=64, height=64)
        audio = container.add_stream("aac", RATE, layout="mono")
        for _ in range(len(heard) * 5 // RATE):
            container.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8), "rgb24")))
        frame = av.AudioFrame.from_ndarray((heard[None] / 4).astype(np.float32), "fltp", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        container.mux([*audio.encode(frame), *audio.encode(), *video.encode()])
    return path


def aligned(tmp_path, first, second, suffix=".mp4"):
    paths = recorded(tmp_path / "a.mp4", microphone(first, 1)), recorded(tmp_path / f"b{suffix}", microphone(second, 2))
    return sound.align(
        *(sound.onsets(path, 0, len(own) / RATE) for path, own in zip(paths, (first, second), strict=True))
    )


@pytest.mark.parametrize(
    ("offset_s", "length_s", "suffix"), [(7.313, 25, ".mp4"), (-11.087, 60, ".mkv"), (19.5, 40, ".ts")]
)
def test_sound_aligns_within_a_frame(tmp_path, offset_s, length_s, suffix):
    heard, start = theatre(80), round((12 + offset_s) * RATE)
    found = aligned(tmp_path, heard[12 * RATE : 56 * RATE], heard[start : start + length_s * RATE], suffix)
    assert found.offset_s == pytest.approx(offset_s, abs=1 / 60)


def test_sound_says_when_it_cannot(tmp_path):
    assert aligned(tmp_path, theatre(30), theatre(30, seed=1)) is None
    beep = np.sin(np.arange(30 * RATE) / 3) * (np.arange(30 * RATE) % 12_800 < 1600)
    assert aligned(tmp_path, beep, beep[4000:]) is None


def test_a_clock_that_drifts_is_followed():
    first = np.random.default_rng(0).normal(size=(2, 1500 * sound.STEP_HZ)).astype(np.float32)
    first = fftconvolve(first, np.ones((1, 4)), "same")
    second = first[:, np.round(4000 + np.arange(1400 * sound.STEP_HZ) * (1 + 80e-6)).astype(int)]
    found = sound.align(first, second)
    assert (found.offset_s, found.rate) == (pytest.approx(20, abs=0.01), pytest.approx(1 + 80e-6, abs=8e-6))


def test_cases_are_aligned_by_their_sound(casereel, tmp_path):
    heard = theatre(30)
    videos = (
        recorded(tmp_path / "head.mp4", microphone(heard, 1)),
        recorded(tmp_path / "scope.mp4", microphone(heard[3 * RATE :], 2)),
    )
    casereel.here("run", *videos, act(tmp_path / "mute.mp4", [("hook", 2)]), "--model", MODEL, "--precision", "fp32")
    with pytest.raises(CasereelError, match=r"mute\.mp4: it has no sound"):
        casereel.here("cameras", "add", "head", "mute")
    assert casereel.here("cameras", "add", "head", "scope")[0][0]["offset_s"] == pytest.approx(3, abs=1 / 60)

    (profile := tmp_path / "p.toml").write_text('classes.hook.role = "context"\nclasses.hook.label = "other"')
    casereel.here("resmooth", "mute", "--profile", profile)
    casereel.here("cameras", "fallback", "mute", "--model", MODEL, "--for", "hook", "--name", "second")
    assert casereel.bouts("mute") == ["hook"]
    assert set(casereel.column("SELECT camera FROM detections WHERE case_id = 'mute'")) == {"main", "second"}


@pytest.fixture
def fused(bare):
    head = [("hook", 10), (None, 10), ("clipper", 3), ("scissors", 7), (None, 5)]
    scripts.cases(bare, {"head": head, "scope": [("Hook", 11), ("Scissors", 14), (None, 2)]}, rate=5)
    bare.here("cameras", "add", "head", "scope", "--offset", "0:05", "--name", "endoscope")
    return bare


def test_cameras_are_fused_into_one_timeline(fused):
    assert fused.rows("SELECT label, start_s, end_s, camera FROM bouts") == [
        ("hook", 0, 16, "endoscope"),
        ("scissors", 16, 30, "endoscope"),
        ("unlabelled", 30, 35, None),
    ]
    assert fused.column("SELECT camera FROM frames WHERE time_s IN (2, 12)") == ["main", "endoscope"]
    assert fused.rows("SELECT case_id, swap_count FROM case_metrics") == [("head", 1)]
    assert fused.rows("SELECT case_id, camera, min(time_s) FROM detections GROUP BY ALL ORDER BY 2") == [
        ("head", "endoscope", 5),
        ("head", "main", 0),
    ]
    assert fused.column("SELECT status FROM cases") == ["done", "camera"]


def test_a_camera_keeps_its_own_profile_and_can_be_a_case_again(fused, tmp_path):
    (profile := tmp_path / "p.toml").write_text("timeline.threshold = 0.95")
    fused.here("resmooth", "scope", "--profile", profile)
    assert fused.bouts("head") == ["hook", "unlabelled", "clipper", "scissors", "unlabelled"]
    for command in (("cases", "erase", "scope", "--yes"), ("cases", "join", "head", "scope")):
        with pytest.raises(CasereelError, match="a camera of head"):
            fused.here(*command)
    fused.here("cameras", "remove", "head", "endoscope")
    assert fused.column("SELECT case_id FROM case_metrics") == ["head", "scope"]
    fused.here("cases", "erase", "scope", "--yes")
    assert fused.column("SELECT case_id FROM case_metrics") == ["head"]


def test_a_camera_is_not_counted_as_a_case_that_was_left_out(fused):
    (summary,), said = fused.here("stats", "summary", "swap_count")
    assert (summary["cases"], summary["left_out"], said) == (1, 0, "")


def test_a_cameras_corrections_count(fused):
    fused.here("cameras", "remove", "head", "scope")
    fused.here("cases", "relabel", "scope", "0-4", "Scissors")
    fused.here("cases", "relabel", "head", "8-10", "clipper")
    fused.here("cameras", "add", "head", "scope", "--offset", 5)
    assert fused.rows("SELECT label, start_s, end_s FROM bouts WHERE corrected") == [
        ("scissors", 5, 8),
        ("clipper", 8, 10),
    ]


def test_a_camera_follows_a_join_and_goes_with_erasure(fused):
    scripts.cases(fused, {"before": [("clipper", 100)]}, rate=5)
    fused.here("cases", "join", "before", "head")
    assert fused.rows("SELECT start_s, camera FROM bouts WHERE label = 'scissors'") == [(116, "endoscope")]
    assert len(fused.here("cases", "erase", "before", "--yes")[0]["recordings"]) == 3
    assert fused.rows("FROM cases") == list(fused.store.glob("objects/recordings/*")) == []


def test_a_fallback_with_its_sides_exchanged_is_refused(bare, tmp_path):
    def hands(name, sides, seconds):
        rows = (
            f"{at},{side} hand,0.9,{x},0,{x + 50},50" if at < seconds else at
            for at in range(40)
            for side, x in zip(sides, (0, 300), strict=False)
        )
        (path := tmp_path / f"{name}.csv").write_text(
            "\n".join(map(str, [scripts.HEADER, *rows, "0,hook,0.9,0,0,1,1"]))
        )
        return path

    bare.here("import", "detections", hands("op", ["left", "right"], 20), hands("pipe", ["Right"], 40))
    with pytest.raises(CasereelError, match="its left is our right in 100%"):
        bare.here("cameras", "fallback", "op", "pipe", "--for", "right hand")
    assert bare.column("SELECT status FROM cases") == ["done", "done"]
    bare.here("cameras", "fallback", "op", "pipe", "--for", "left hand", "--swap-sides")
    seen = bare.rows("SELECT class_name, visible_s FROM instrument_metrics WHERE role = 'context'")
    assert seen == [("left hand", 40), ("right hand", 20)]
