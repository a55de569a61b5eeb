"""Clips, and the stream that the case page plays."""

import io
import re

import av
import numpy as np
import pytest

from films import act, film, number_in, numbered


def pictures(source):
    with av.open(source) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def clip(casereel, case, *options):
    casereel.ok("clip", case, *options, "--out", out := casereel.store.parent / "clip.mp4")
    return out


def chapters(folder):
    """Frames that spell 0 to 99, in two codecs."""
    frames = list(numbered(100))
    film(folder / "GH010042.MP4", frames[:50], "hevc")
    film(folder / "GH020042.MP4", frames[50:])
    return folder


def test_a_clip_has_each_frame_once_and_blanks_what_is_asked(casereel, tmp_path):
    casereel.run(chapters(tmp_path / "card"))
    assert list(map(number_in, pictures(clip(casereel, "GH010042")))) == list(range(100))
    shown = pictures(
        clip(casereel, "GH010042", "--from", "1.2", "--to", "0:03", "--mask", "0,48,80,96", "--blank", "1.9-2.2")
    )
    assert [number_in(picture) for picture in shown] == [0 if 47 <= n <= 55 else n for n in range(30, 75)]
    assert max(picture[48:, :80].mean() for picture in shown) < 2
    assert (shown[0][48:, 90:].mean() > 100, shown[20].max() < 8) == (True, True)

    for wrong, cause in {
        "--from 9": "the case ends at",
        "--mask 200,0,300,9": "not a region of the 160×96 picture",
        "--from 2 --blank 0-1": "outside the clip",
        "--swap 1": "has 0 swaps",
    }.items():
        assert cause in casereel.call("clip", "GH010042", *wrong.split(), "--out", tmp_path / "x.mp4", status=2).stderr
    original = tmp_path / "card" / "GH010042.MP4"
    assert "one of the recordings" in casereel.call("clip", "GH010042", "--out", original, status=2).stderr
    original.rename(tmp_path / "moved.mp4")
    assert "has moved" in casereel.call("clip", "GH010042", "--out", tmp_path / "x.mp4", status=1).stderr
    assert not (tmp_path / "x.mp4").exists()


@pytest.mark.parametrize("matrices", [(1, 2), (2, 1), (9, 1)], ids=["BT.709 first", "untagged first", "BT.2020 first"])
def test_colours_are_kept_across_matrices_with_and_without_edits(bare, tmp_path, matrices):
    (card := tmp_path / "card").mkdir()
    colour = 200, 40, 60
    for name, matrix in zip(("GH010042.MP4", "GH020042.MP4"), matrices, strict=True):
        frame = av.VideoFrame.from_ndarray(np.full((96, 160, 3), colour, np.uint8), "rgb24")
        with av.open(card / name, "w") as container:
            stream = container.add_stream("libx264", 25, width=160, height=96)
            stream.codec_context.colorspace = matrix
            frame = frame.reformat(format="yuv420p", dst_colorspace=5 if matrix == 2 else matrix, dst_color_range=1)
            frame.colorspace = matrix
            container.mux([*stream.encode(frame), *stream.encode(None)])
    bare.here("add", card)
    for edits in ([], ["--mask", "0,0,8,8"]):
        shown = [picture[48, 80].tolist() for picture in pictures(clip(bare, "GH010042", *edits))]
        assert shown == [pytest.approx(colour, abs=6)] * 2  # a wrong matrix is 14 levels out


def test_a_bout_a_swap_and_the_overlay(casereel, tmp_path):
    casereel.run(act(tmp_path / "op.mp4", [("hook", 7), ("scissors", 2)]))
    assert len(pictures(clip(casereel, "op", "--swap", 1))) == pytest.approx(175, abs=4)
    plain, drawn = (pictures(clip(casereel, "op", "--bout", 2, *more)) for more in ([], ["--overlay"]))
    assert len(plain) == len(drawn) == pytest.approx(50, abs=4)
    ((x1, y2, x2, x, y),) = casereel.rows(
        "SELECT x1, y2, x2, keypoints[1].x, keypoints[1].y FROM detections WHERE counted ORDER BY time_s DESC LIMIT 1"
    )
    change = np.abs(plain[-1].astype(int) - drawn[-1]).sum(axis=2)
    assert change[round(y2), round(x1) : round(x2)].mean() > 80
    assert change[round(y), round(x)] > 40
    assert change[-20:, :20].mean() < 15
    assert ("keypoint 1", "640×360") in casereel.rows("SELECT point, picture FROM motion WHERE path_px > 0")


@pytest.mark.parametrize("name", ["gopro/karma.mp4", "androidx/dolbyVision-hdr.MOV"])
def test_a_clip_holds_one_stream_and_none_of_the_source(casereel, shared, name):
    casereel.run(source := shared / "data" / "cameras" / name)
    with av.open(source) as container:
        secrets = {
            text.strip()
            for one in (container, *container.streams)
            for key, text in one.metadata.items()
            if "brand" not in key
        }
    content = (out := clip(casereel, source.stem)).read_bytes()
    with av.open(out) as container:
        (stream,) = container.streams
        assert (stream.type, stream.codec_context.name, container.chapters()) == ("video", "h264", [])
        assert [(stream.cctx.width, stream.cctx.height, stream.frames)] == casereel.rows(
            "SELECT width, height, frame_count FROM cases"
        )
        assert container.metadata.keys() == {"major_brand", "minor_version", "compatible_brands"}
        assert stream.metadata.keys() <= {"language", "handler_name", "vendor_id", "encoder"}
        assert not any(frame.side_data for frame in container.decode(stream))
    telling = [text for text in secrets | {source.stem, "GoPro", "Apple"} if len(text) > 4 and text != "VideoHandler"]
    assert len(telling) > 5
    assert [text for text in telling if text.encode() in content] == []
    for box in re.finditer(b"mvhd|tkhd|mdhd", content):
        assert content[box.end() + 4 : box.end() + 12] == bytes(8)  # when it was made and changed


def test_the_service_streams_from_any_frame_and_makes_the_same_clip(service, casereel, tmp_path):
    service.upload(chapters(tmp_path / "card"))
    parts = service.get("/v1/cases/GH010042/playlist")["parts"]
    assert [(part["offset_s"], part["plays_as_it_is"]) for part in parts] == [(0, False), (2, True)]
    stream = service.http.get("/v1/cases/GH010042/stream", params={"start_s": 1.48, "length_s": 1})
    assert list(map(number_in, pictures(io.BytesIO(stream.content)))) == list(range(37, 62))
    service.call("clip", "GH010042", "--from", 1, "--out", out := tmp_path / "remote.mp4")
    assert out.read_bytes() == clip(casereel, "GH010042", "--from", 1).read_bytes()
    assert [entry["who"] for entry in service.get("/v1/audit", action="clip")] == ["(command line)", "boss"]
    assert list((service.store / "answers").iterdir()) == []
