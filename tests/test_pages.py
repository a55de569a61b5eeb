"""The web pages, in a real browser."""

import csv
import re
from urllib.parse import quote

import av
import httpx
import pytest
from playwright.sync_api import expect

from command import Casereel
from films import act, film, numbered, padded, start_of
from scripts import cases, sheet
from servers import Service

SCRIPT = "<img src=x onerror=alert(1)><script>alert(1)"
SHOWN_NUMBER = """() => {
    const pen = new OffscreenCanvas(160, 96).getContext("2d");
    pen.drawImage(document.querySelector("video"), 0, 0, 160, 96);
    const isLit = (bit) => pen.getImageData(8 + 16 * bit, 20, 1, 1).data[1] > 128;
    return [...Array(10).keys()].reduce((sum, bit) => sum + (isLit(bit) << bit), 0);
}"""


def video_time(page):
    return page.locator("video").evaluate("video => video.currentTime")


def test_from_real_clips_to_a_download(visit, shared, real, tmp_path):
    model, casereel = real
    (card := tmp_path / "card").mkdir()
    for clip, frames in zip(sorted((shared / "data" / "clips").glob("*.mp4")), (50, 400), strict=False):
        start_of(clip, card / clip.name, frames)
    (card / "notes.txt").write_text("not a recording")
    with Service(casereel.store, model=model) as service:
        with casereel.opened() as store:  # the check of INT8 is tested elsewhere, and takes a minute
            model_id = store.rows("SELECT model_id FROM models")[0][0]
            store.insert(
                "precisions",
                {"model_id": model_id, "device": "openvino cpu", "precision": "fp32", "precision_check": "{}"},
            )
        visitor = visit(service)
        visitor.page.goto("/")
        visitor.check()
        page = visitor.sign_in(service.token)
        visitor.check()
        page.get_by_role("link", name="Upload a folder").click()
        page.wait_for_load_state()
        drop = {"x": 300, "y": 250, "data": {"items": [], "files": [str(card)], "dragOperationsMask": 1}}
        mouse = page.context.new_cdp_session(page)
        for step in ("dragEnter", "dragOver", "drop"):
            mouse.send("Input.dispatchDragEvent", drop | {"type": step})
        expect(page.locator(".state.done")).to_have_count(2)
        visitor.check()

        page.get_by_role("link", name=clip.stem).click()
        visitor.settle()
        query = f"""SELECT start_s FROM bouts WHERE case_id = '{clip.stem}' AND label != 'unlabelled'
                    ORDER BY end_s - start_s DESC"""
        start_s = next(start_s for (start_s,) in service.rows(query) if start_s)
        page.locator(f'.bout[data-start="{start_s:g}"]').click()
        visitor.settle()
        assert video_time(page) == pytest.approx(start_s, abs=1 / 25)
        page.keyboard.press("Space")
        expect(page.locator("canvas")).to_have_attribute("data-boxes", re.compile("[1-9]"))
        visitor.check()

        page.get_by_role("link", name="SQL").click()
        page.wait_for_load_state()
        page.get_by_label("One SELECT").fill(text := "SELECT case_id, swap_count FROM case_metrics")
        page.keyboard.press("Control+Enter")
        expect(page.locator("#result tbody tr")).to_have_count(2)
        with visitor.download("Download CSV").open() as file:
            assert list(csv.reader(file))[1:] == [[name, str(count)] for name, count in service.rows(text)]
        visitor.check()


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_a_chaptered_case_shows_the_very_frame_and_plays_across_the_join(visit, service, tmp_path, codec):
    frames = list(numbered(700))
    for chapter in (1, 2):
        film(tmp_path / "card" / f"GH0{chapter}0042.MP4", frames[350 * (chapter - 1) : 350 * chapter], codec)
    service.upload(tmp_path / "card")
    visitor = visit(service)
    page = visitor.sign_in(service.token)
    page.goto("/cases/GH010042#t=8.52")
    for key, number in (
        (None, 213),
        *((key, 213 + step) for key, step in ((".", 1), (".", 2), (",", 1))),
        ("ArrowRight", 339),
        ("ArrowRight", 464),
        ("ArrowLeft", 339),
    ):
        key and page.keyboard.press(key)
        visitor.settle()
        page.wait_for_function(f"() => ({SHOWN_NUMBER})() === {number}")
    page.get_by_label("Speed").select_option("4")
    page.get_by_role("button", name="Play").click()
    page.wait_for_function(f"() => ({SHOWN_NUMBER})() > 680")
    expect(page.get_by_role("button", name="Play")).to_be_visible()
    page.keyboard.press("Space")
    page.wait_for_function(f"() => ({SHOWN_NUMBER})() < 300")
    assert any("/stream" in url for url in visitor.requests) == (codec == "hevc")
    visitor.check()


def test_keys_windows_segments_and_clips(visit, service, tmp_path):
    service.upload(act(tmp_path / "a #1?.mp4", [("hook", 2), ("scissors", 2), (None, 2), ("hook", 2)]))
    visitor = visit(service)
    page = visitor.sign_in(service.token, f"/cases/{quote('a #1?')}")
    for key, time_s in (("s", 2), ("i", 2), ("u", 4), ("s", 6), ("Shift+S", 2), ("b", 4), ("o", 4)):
        page.keyboard.press(key)
        visitor.settle()
        assert video_time(page) == pytest.approx(time_s, abs=0.15)
    page.keyboard.press("+")
    assert page.locator("#scroller").evaluate("one => one.scrollWidth > one.clientWidth")
    page.locator("canvas").drag_to(
        page.locator("canvas"), source_position={"x": 1, "y": 1}, target_position={"x": 200, "y": 100}
    )
    with av.open(visitor.download("Download a clip")) as container:
        shown = [frame.to_ndarray(format="rgb24") for frame in container.decode()]
    assert (len(shown), shown[0][5:60, 5:140].max() < 10) == (pytest.approx(50, abs=5), True)

    page.get_by_role("button", name="Measure only this stretch").click()
    expect(page.get_by_role("button", name="Measure the whole case")).to_be_visible()
    page.wait_for_load_state()
    page.get_by_label("Segment's name").fill(SCRIPT)
    page.get_by_role("button", name="Add as a segment").click()
    expect(page.get_by_role("rowheader", name=SCRIPT)).to_be_visible()
    assert service.rows("SELECT round(duration_s), swap_count FROM case_metrics") == [(2, 0)]
    visitor.check()


def test_an_upload_outlasts_a_dropped_network_and_a_closed_page(visit, service, tmp_path):
    video = padded(act(tmp_path / "short.mp4", [("hook", 2)]), tmp_path / "op.mp4", 40 << 20)
    visitor, offsets = visit(service), []
    page = visitor.sign_in(service.token, "/upload")

    def flaky(route):
        if route.request.method == "PATCH":
            offsets.append(int(route.request.headers["upload-offset"]) >> 20)
        route.abort() if route.request.method == "PATCH" and len(offsets) in (2, 4) else route.continue_()

    page.route("**/v1/uploads/*", flaky)
    page.get_by_label("Or choose files").set_input_files(video)
    while len(offsets) < 4:
        page.wait_for_timeout(20)
    expect(page.get_by_text("What has arrived is kept")).to_be_visible()
    page.reload()
    page.get_by_label("Or choose files").set_input_files(video)
    expect(page.locator(".state.done")).to_be_visible()
    assert offsets == [0, 16, 16, 32, 32]
    assert service.http.get("/v1/cases/op/recordings/1").content == video.read_bytes()


def test_the_sheet_the_list_and_the_cohort_keep_text_as_text(visit, bare, tmp_path):
    cases(
        bare,
        {f"op {n:02}": [("hook", 9 + n), (None, 3 + n % 4), *[(SCRIPT, 4), ("hook", 3)] * (n % 5)] for n in range(60)},
    )
    rows = (f"op {n:02},{('=1+1', SCRIPT)[n % 2]},2026-0{1 + n // 28}-{1 + n % 28:02},Sancho" for n in range(60))
    (path := tmp_path / "list.csv").write_text("\n".join(["case_id,surgeon,date,patient", *rows]))
    with Service(bare.store, model=None) as service:
        visitor = visit(service)
        page = visitor.sign_in(service.token, "/upload")
        page.get_by_label("Sheet", exact=True).set_input_files(path)
        expect(page.get_by_role("checkbox", name="patient")).not_to_be_checked()
        visitor.check()
        page.get_by_role("button", name="Import the sheet").click()
        expect(page.get_by_text("Rows that were applied: 60")).to_be_visible()

        page.goto("/")
        assert "Sancho" not in page.content()
        page.get_by_role("combobox", name="surgeon").select_option(label=SCRIPT)
        expect(page.locator("caption")).to_have_text("30 cases")
        page.get_by_label("Search").fill("OP 1")
        expect(page.locator("caption")).to_have_text("5 cases")
        for _ in range(2):
            page.get_by_role("link", name="Duration").click()
        expect(page.locator("tbody th")).to_have_text(["op 19", "op 13", "op 17", "op 11", "op 15"])
        visitor.check()
        page.get_by_role("link", name="op 19").click()
        expect(page.get_by_text("The case has no video")).to_be_visible()
        visitor.check()

        page.goto("/cohort?group_by=surgeon&order_by=date&x=hook&y=swap_count&control=duration_s")
        expect(page.get_by_role("rowheader", name=SCRIPT).first).to_be_visible()
        expect(page.get_by_role("img", name="CUSUM")).to_have_count(2)
        visitor.check()
        page.get_by_text("Download a report").click()
        assert "By surgeon" in visitor.download("Download the report").read_text()
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 400
        page.goto("/cohort?where=surgoen%3DLee")
        expect(page.get_by_text("'surgoen' is not one of")).to_be_visible()
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        visitor.check()


def test_a_session_has_its_token_s_roles_and_ends_with_it(service):
    sheet(cases(Casereel(service.store), {"a": [("hook", 5)]}), "case_id,surgeon\na,Lee")
    token = service.post("/v1/tokens", name="ana", roles=["analyst"])["token"]
    with httpx.Client(base_url=service.url) as http:
        pages = ("/", "/cases/a", "/cohort", "/sql", "/upload")
        assert {http.get(path).status_code for path in pages} == {401}
        cookie = http.post("/v1/session", headers={"Authorization": f"Bearer {token}"}).headers["set-cookie"]
        assert ("HttpOnly" in cookie, "SameSite=strict" in cookie, token in cookie) == (True, True, False)
        assert {http.get(path).status_code for path in pages} == {200}
        assert (http.get("/v1/cases/a/stream").status_code, http.get("/cases/b").status_code) == (403, 404)
        assert http.post("/v1/sql", json={"sql": "SELECT 1"}).status_code == 403  # as another site would send it
        service.call("token", "revoke", "ana")
        assert http.get("/v1/cases").status_code == 401


def test_correcting_a_timeline_and_sorting_frames_by_keyboard(visit, casereel, tmp_path):
    casereel.run(act(tmp_path / "op.mp4", [("hook", 3), (None, 4), ("scissors", 3)]))
    with Service(casereel.store) as service:
        visitor = visit(service)
        page = visitor.sign_in(service.token)
        page.goto("/cases/op#t=4")
        visitor.settle()
        page.get_by_text("Correct the timeline").click()

        def after(*keys):
            for key in keys[:-1]:
                page.keyboard.press(key)
            with page.expect_response("**/cases/op"):
                page.keyboard.press(keys[-1])
            return casereel.rows("SELECT label, start_s::INT, reviewed FROM bouts")

        assert after("4", "x") == [("hook", 0, False), ("unlabelled", 3, False), ("scissors", 4, False)]
        assert after("z") == [("hook", 0, False), ("unlabelled", 3, False), ("scissors", 7, False)]
        assert after("m") == [("hook", 0, False), ("scissors", 7, False)]
        assert after("r") == [("hook", 0, True), ("scissors", 7, False)]
        assert after("i", "ArrowRight", "o", "1", "l") == [
            ("hook", 0, True),
            ("clipper", 4, False),
            ("scissors", 9, False),
        ]
        expect(page.locator("#by-people")).to_contain_text(re.compile(r"60\.\d% corrected, 70"))
        expect(page.locator(".bout.corrected")).to_have_count(2)
        visitor.check()
        for _ in range(3):
            after("z")

        page.get_by_role("link", name="Sort").click()
        page.get_by_role("button", name="for a survey").click()
        expect(page.locator("#progress")).to_contain_text("Frame 1 of 4")
        for key in ("3", "1", "Backspace", "3", "3", "4"):
            page.wait_for_function("() => document.getElementById('to-sort').naturalWidth === 640")
            with page.expect_response("**/unlabelled/frames"):
                page.keyboard.press(key)
        expect(page.locator("#shares tr").nth(3)).to_have_text("empty field37530 to 95")
        visitor.check()
