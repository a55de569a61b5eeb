from fractions import Fraction
from itertools import pairwise
from unittest.mock import Mock

import av
import cv2
import numpy as np
import pytest

from casereel.pipeline import sampling
from casereel.schema.errors import CasereelError
from casereel.video.index import VideoIndex
from casereel.video.picture import Painter
from casereel.video.probe import probe
from casereel.video.reader import Reader
from films import cut, film, number_in, numbered, overwrite, scene

COUNT = 560  # three chunks
FORMS = [
    *(("h264", suffix) for suffix in ("mp4", "mov", "mkv", "avi", "ts", "m2ts", "vob")),
    *(("hevc", suffix) for suffix in ("mp4", "mkv", "ts")),
    *(("mpeg2", suffix) for suffix in ("mpg", "ts", "mov", "mkv", "avi")),
    *(("h264 without B", "mp4"), ("h264 without B", "avi"), ("h264 open", "mp4"), ("h264 open", "ts")),
    *(("h264 refresh", "mp4"), ("h264 long", "mp4"), ("mpeg4", "avi"), ("mjpeg", "avi")),
]


def reader_of(path):
    index = VideoIndex.from_bytes(probe(path).to_bytes())
    return Reader(path, index, (index.display.width, index.display.height))


def numbers_by_chunk(reader):
    """Last chunk first, so that each starts with a seek."""
    chunks = [list(reader.pictures(range(*bounds))) for bounds in reversed(sampling.chunk_bounds(reader.index))]
    return [number_in(picture) for chunk in reversed(chunks) for _, picture in chunk]


@pytest.mark.parametrize(("codec", "suffix"), FORMS)
def test_no_frame_is_lost_or_doubled(tmp_path, codec, suffix):
    reader = reader_of(film(tmp_path / f"a.{suffix}", numbered(COUNT), codec))
    assert reader.index.start_s == pytest.approx(np.arange(COUNT) / 25, abs=1e-3)
    assert (reader.index.duration_s, reader.index.damage) == (pytest.approx(COUNT / 25, abs=1e-3), None)
    assert numbers_by_chunk(reader) == list(range(COUNT))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("codec", "suffix"), [form for form in FORMS if form[1] in ("mp4", "ts", "mpg")])
def test_skipping_frames_changes_no_pixel(tmp_path, codec, suffix, seed):
    rng = np.random.default_rng(seed)
    reader = reader_of(film(tmp_path / f"a.{suffix}", numbered(300), codec))
    whole = dict(reader.pictures(range(300)))
    plan = sampling.plan(reader.index, 0, 300)
    reader.begin(plan.fine)
    assert np.array_equal(reader.picture(0), whole[0])
    for left, right in pairwise(plan.grid):
        frames = [frame for frame in (plan.coarse, plan.fine)[rng.integers(2)] if left <= frame <= right]
        reader.release(left)
        reader.narrow(frames)
        for frame in [right, *rng.permutation(frames[1:-1])[: rng.integers(12)].tolist()]:
            assert np.array_equal(reader.picture(frame), whole[frame])


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_uneven_frame_rates_keep_their_times(tmp_path, suffix):
    ticks = np.cumsum([0, *np.random.default_rng(0).choice([1, 1, 2, 5, 40], 99)]).tolist()
    index = probe(film(tmp_path / f"a.{suffix}", numbered(100), ticks=ticks))
    assert index.start_s == pytest.approx(np.array(ticks) / 25, abs=1e-3)
    assert (index.end_s[:-1] == index.start_s[1:]).all()


def test_an_edit_list_hides_frames(tmp_path):
    reader = reader_of(film(tmp_path / "a.mp4", numbered(400), ticks=range(-37, 363)))
    assert reader.index.start_s[0] == 0
    assert numbers_by_chunk(reader) == list(range(37, 400))


def test_a_transport_stream_whose_clock_restarts_runs_on(tmp_path):
    piece = film(tmp_path / "a.ts", numbered(300)).read_bytes()
    (tmp_path / "joined.ts").write_bytes(piece * 2)
    reader = reader_of(tmp_path / "joined.ts")
    assert reader.index.start_s == pytest.approx(np.arange(600) / 25, abs=1e-3)
    assert numbers_by_chunk(reader) == list(range(300)) * 2


@pytest.mark.parametrize(
    ("codec", "suffix"),
    [("h264", "mp4"), ("h264", "mkv"), ("h264", "ts"), ("hevc", "ts"), ("mpeg2", "mpg"), ("mpeg4", "avi")],
)
def test_after_damage_frames_keep_their_times(tmp_path, codec, suffix):
    reader = reader_of(overwrite(film(tmp_path / f"a.{suffix}", numbered(COUNT), codec), 0.4, 0.55))
    index = reader.index
    assert index.duration_s == pytest.approx(COUNT / 25, abs=0.05)
    assert 2.5 < index.duration_s - (index.end_s - index.start_s).sum() < 5.5
    for frame, picture in reader.pictures(range(len(index) - 150, len(index))):
        assert number_in(picture) == round(index.start_s[frame] * 25)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_a_cut_off_file_says_where_it_ends(tmp_path, suffix):
    index = probe(cut(film(tmp_path / f"a.{suffix}", numbered(COUNT), "h264 without B"), 0.5))
    assert index.duration_s == pytest.approx(COUNT / 25, abs=0.05)
    assert index.damage in {f"the file ends at 0:{second} of 0:22" for second in (10, 11, 12)}


@pytest.mark.parametrize(("name", "muxer"), [("a.ts", {}), ("a.mp4", {"movflags": "frag_keyframe+empty_moov"})])
def test_a_file_without_a_table_that_turns_to_zeros_has_lost_time(tmp_path, name, muxer):
    index = probe(overwrite(film(tmp_path / name, numbered(COUNT), options={"crf": "8"}, muxer=muxer), 0.5, 1))
    assert index.duration_s == pytest.approx(COUNT / 25, rel=0.2)
    assert "cannot be read past" in index.damage


def quadrants():
    picture = np.zeros((96, 160, 3), np.uint8)
    picture[:48, :80], picture[:48, 80:], picture[48:, :80] = (200, 40, 40), (40, 200, 40), (40, 40, 200)
    return picture


def shown(path):
    return next(reader_of(path).pictures([0]))[1].astype(int)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_rotation_and_mirroring(tmp_path, degrees, mirrored):
    path = film(
        tmp_path / "a.mp4", [quadrants()] * 2, prepare=lambda s: s.set_display_rotation(degrees, hflip=mirrored)
    )
    expected = np.rot90(quadrants(), degrees // 90)[:, :: -1 if mirrored else 1]
    assert np.abs(shown(path) - expected).mean() < 4


def test_pixels_that_are_not_square(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    picture = shown(film(tmp_path / "a.mp4", [quadrants()] * 2, prepare=widen))
    assert np.abs(picture - quadrants().repeat(2, axis=1)).mean() < 4


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv420p10le", "yuv422p10le", "yuv444p"])
@pytest.mark.parametrize(("matrix", "tag"), [("ITU601", 6), ("ITU709", 1)])
@pytest.mark.parametrize("levels", [1, 2])
def test_colours_follow_the_tags(tmp_path, pixels, matrix, tag, levels):
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "5"}, width=160, height=96, pix_fmt=pixels)
        stream.codec_context.colorspace, stream.codec_context.color_range = tag, levels
        frame = av.VideoFrame.from_ndarray(quadrants(), format="rgb24")
        container.mux(stream.encode(frame.reformat(format=pixels, dst_colorspace=matrix, dst_color_range=levels)))
        container.mux(stream.encode())
    assert np.abs(shown(tmp_path / "a.mkv") - quadrants())[24::48, 40::80].max() <= 3


@pytest.mark.parametrize("factor", [2, 3, 4, 5, 6])
@pytest.mark.parametrize(("pixels", "matrix", "levels"), [("yuv420p", 1, 1), ("yuv420p", 2, 2), ("yuvj420p", 6, 2)])
def test_converting_only_the_rows_that_scaling_reads_changes_no_pixel(factor, pixels, matrix, levels):
    noise = np.random.default_rng(0).integers(0, 256, (54 * factor, 64 * factor), np.uint8)
    frame = av.VideoFrame.from_ndarray(noise, format=pixels)
    frame.colorspace, frame.color_range = matrix, levels
    whole = cv2.resize(frame.to_ndarray(format="rgb24"), (64, 36))
    display = Mock(transpose=False, flip_x=False, flip_y=False)
    assert np.array_equal(Painter(display, 64, 36).paint(frame), whole)


def test_ordinary_frames_have_the_pixels_that_opencv_reads(tmp_path):
    path = film(tmp_path / "a.mp4", [cv2.resize(scene("hook"), (160, 96))] * 3, "h264")
    assert (shown(path) == cv2.VideoCapture(path).read()[1][..., ::-1]).all()


@pytest.mark.parametrize("codec", ["h264", "mpeg2"])
def test_interlaced_frames_show_no_combing(tmp_path, codec):
    combed = np.zeros((96, 160, 3), np.uint8)
    combed[0::2, :64], combed[1::2, 96:] = 220, 220
    picture = shown(film(tmp_path / "a.ts", [combed] * 12, codec, options={"flags": "+ildct+ilme"}))
    assert picture[:, :48].min() > 190
    assert picture[:, 112:].max() < 30


CAMERAS = {
    "androidx/bt601.mov": (30, 0.968, 640, 428),
    "androidx/dolbyVision-hdr.MOV": (4, 0.100, 720, 1280),
    "androidx/h265_with_metadata_track.mp4": (3, 0.067, 1080, 1920),
    "androidx/sample_android_slow_motion.mp4": (7, 0.492, 1280, 720),
    "androidx/sample_edit_list.mp4": (77, 2.535, 1080, 1920),
    "androidx/sample_h262_mpeg_audio.ts": (3, 0.067, 640, 426),
    "androidx/sample_rotate_and_reflect.mp4": (30, 0.968, 720, 1080),
    "androidx/sample_twos_pcm.mp4": (30, 0.968, 1080, 720),
    "decord/video_0.mov": (3, 0.067, 568, 320),
    "decord/video_90.mov": (3, 0.067, 320, 568),
    "decord/video_180.mov": (3, 0.067, 568, 320),
    "gopro/karma.mp4": (362, 12.045, 854, 480),
    "mediabunny/cursed-vfr.mp4": (63, 7.156, 3026, 1386),
    "mediabunny/no-initial-keyframe.ts": (15, 0.466, 626, 352),
    "mediabunny/sar_2x1.mp4": (150, 4.967, 1280, 360),
    "torchcodec/bt2020_10bit.mp4": (60, 1.967, 320, 240),
    "torchcodec/nasa_13013.mp4": (390, 12.980, 480, 270),
    "torchcodec/test_non_zero_start.mp4": (12, 0.367, 199, 112),
}


@pytest.mark.parametrize("options", [[], ["--every-frame"]])
def test_real_cameras(shared, casereel, options):
    casereel.run(shared / "data" / "cameras", *options)
    found = casereel.rows(
        """SELECT name, count(*), round(max(time_s), 3), width, height
           FROM frames JOIN cases USING (case_id) JOIN recordings USING (case_id)
           WHERE status = 'done' AND missing_s = 0 GROUP BY ALL"""
    )
    assert {name: tuple(facts) for name, *facts in found} == {name.split("/")[1]: row for name, row in CAMERAS.items()}


def test_a_playlist_is_not_followed(tmp_path):
    real = film(tmp_path / "real.ts", numbered(30))
    for text in (
        f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{real}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile real.ts\n",
    ):
        for name in ("posing.mp4", "posing.m3u8"):
            (tmp_path / name).write_text(text)
            with pytest.raises(CasereelError, match="this is a playlist"):
                probe(tmp_path / name)
