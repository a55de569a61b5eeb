import json

import cv2
import numpy as np
import pytest

from boards import BOARD, CAMERA, SIZE, board_film, through
from casereel.demo import drawing
from casereel.demo.operation import MODEL
from casereel.detect.lens import lens_for
from casereel.detect.prepare import preparer
from casereel.labels import stills
from casereel.labels.dataset import Shape
from casereel.labels.schema import Kind, Schema
from casereel.schema.boxes import Boxes
from casereel.schema.errors import CasereelError
from casereel.schema.preprocess import Preprocess
from casereel.schema.profile import parse_profile, read_profile
from films import act, film
from test_training import plan_of


def corners(picture):
    is_found, found = cv2.findChessboardCornersSB(picture[..., 0].copy(), BOARD, flags=cv2.CALIB_CB_ACCURACY)
    assert is_found
    return found.reshape(6, 9, 2)


def bend_px(grid):
    """The furthest that a corner lies from the straight line through its row or column."""
    lines = [own - own.mean(axis=0) for own in (*grid, *grid.swapaxes(0, 1))]
    return max(np.abs(own @ np.linalg.svd(own)[2][1]).max() for own in lines)


def boxes_of(xyxy, points):
    count = len(xyxy)
    keypoints = np.column_stack([points, np.ones(count)])[:, None].astype(np.float32)
    return Boxes(class_index=np.zeros(count, int), confidence=np.ones(count), xyxy=np.array(xyxy), keypoints=keypoints)


def test_a_calibrated_lens_straightens_a_grid_and_boxes_map_back(bare, tmp_path):
    found, _ = bare.here("calibrate", board_film(tmp_path / "board.mp4"), "--out", tmp_path / "lens.toml")
    assert found["views"] >= 6
    steps = preparer(read_profile(tmp_path / "lens.toml").preprocess.over(""), SIZE, SIZE)
    bent, straight = corners(picture := through(CAMERA)), corners(steps.apply(picture))
    assert bend_px(bent) > 8
    assert bend_px(straight) < 1

    centres = straight.reshape(-1, 2) + 0.5
    back = steps.restored(boxes_of(np.hstack([centres - 8, centres + 8]), centres))
    for places in (back.keypoints[:, 0, :2], (back.xyxy[:, :2] + back.xyxy[:, 2:]) / 2):
        assert np.abs(places - 0.5 - bent.reshape(-1, 2)).max() < 1
    with pytest.raises(CasereelError, match="is whole in 0 of"):
        bare.here("calibrate", act(tmp_path / "op.mp4", [("hook", 0.2)]), "--out", tmp_path / "lens.toml")


def test_the_gopro_preset_has_its_published_field_of_view():
    lens = lens_for("gopro-wide", 16 / 9)
    camera = (
        np.array([[640 * lens.focal[0], 0, 319.5], [0, 640 * lens.focal[1], 179.5], [0, 0, 1]]),
        np.array([*lens.k, 0, 0]),
    )
    edges = cv2.fisheye.undistortPoints(np.array([[[639.5, 179.5], [319.5, 359.5]]]), *camera)[0]
    assert 2 * np.degrees(np.arctan(np.diag(edges))) == pytest.approx([118.2, 69.5], abs=0.05)
    steps = preparer(Preprocess(lens="GoPro Wide").over(""), SIZE, SIZE)
    assert bend_px(corners(steps.apply(through(camera)))) < 1
    with pytest.raises(CasereelError, match=r"1\.33 times as wide"):
        lens_for("gopro-wide", 9 / 16)


def test_nothing_is_detected_in_a_mask_and_boxes_stay_in_the_original_picture(casereel, tmp_path):
    tools = [
        drawing.Tool(name="hook", hinge_px=(470, 170), angle_rad=3, length_px=75),
        drawing.Tool(name="scissors", hinge_px=(150, 180), angle_rad=0, length_px=70),
    ]
    video = film(tmp_path / "op.mp4", [drawing.draw(drawing.tissue(np.random.default_rng(0)), tools)] * 40)
    (profile := tmp_path / "p.toml").write_text(
        '[preprocess]\nlens = "gopro-medium"\nequalise = true\nmasks = [[0, 0.2, 0.45, 0.8]]'
    )
    casereel.here("run", video, "--model", MODEL, "--precision", "fp32")
    assert set(casereel.column("SELECT class_name FROM detections WHERE counted")) == {"hook", "scissors"}
    with pytest.raises(CasereelError, match="other preprocessing"):
        casereel.here("resmooth", "--profile", profile)
    casereel.here("run", video, "--model", MODEL, "--precision", "fp32", "--profile", profile)
    assert casereel.column("SELECT count(*) FROM detections WHERE x1 + x2 < 0.9 * 640") == [0]
    ((name, x, y),) = casereel.rows("SELECT class_name, keypoints[2].x, keypoints[2].y FROM detections LIMIT 1")
    assert (name, x, y) == ("hook", pytest.approx(470, abs=10), pytest.approx(170, abs=10))

    (truth := tmp_path / "op.csv").write_text("start_s,end_s,label\n0,1.6,hook")
    rows = casereel.here("evaluate", "timeline", "--truth", truth, "--remedies")[0]["remedies"]
    assert (rows[-1]["remedy"], rows[-1]["accuracy_pct"]) == ("+ preprocessing", 100)
    casereel.here("preview", "op", "--profile", profile, "--out", tmp_path / "p.jpg")
    shown = stills.decode((tmp_path / "p.jpg").read_bytes(), "")
    assert shown.shape == (360, 1280, 3)
    assert np.ptp(shown[150:200, 700:850]) < 5 < np.ptp(shown[150:200, 60:210])


def test_training_moves_labels_as_inference_moves_them_back():
    steps = Preprocess(lens="gopro-wide", masks=[[0, 0, 0.3, 0, 0, 0.3]]).over("")
    shapes = [Shape(label="a", box=(1100, 200, 1300, 380)), Shape(label="a", box=(20, 20, 120, 120))]
    ((_, x, y, width, height),) = plan_of(Schema(classes={"a": Kind()}), [shapes], (1600, 900), steps).examples[0].rows
    taught = np.array([[x - width / 2, y - height / 2, x + width / 2, y + height / 2]]) * (1600, 900, 1600, 900)
    assert np.abs(taught - shapes[0].box).max() > 30
    assert preparer(steps, SIZE, (1600, 900)).restored(boxes_of(taught, [[800, 450]])).xyxy[0] == pytest.approx(
        shapes[0].box, abs=5
    )


def test_a_profile_changes_only_the_steps_that_it_names():
    trained = Preprocess(lens="gopro-wide", equalise=True).over("")
    assert json.loads(Preprocess(lens="none", masks=[[0, 0, 1, 0.5]]).over(trained)) == {
        "masks": [[0, 0, 1, 0.5]],
        "equalise": True,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("masks = [[0, 0, 300, 80]]", "shares of the picture"),
        ('lens = "gopro"', "not gopro-wide"),
        ("lens.k = 1", "lens"),
    ],
)
def test_wrong_steps_are_named(tmp_path, text, message):
    with pytest.raises(CasereelError, match=message):
        parse_profile(f"[preprocess]\n{text}".encode(), tmp_path)
