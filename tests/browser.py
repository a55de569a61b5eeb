"""Headless Chromium, watched for errors and for requests that leave the origin."""

import os
import shutil
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM = os.environ.get("CASEREEL_CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), None)
_QUIET = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
expect.set_options(timeout=120_000)


@contextmanager
def chromium():
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET) as browser:
        yield browser


class Visitor:
    def __init__(self, browser, url):
        self.url, self.errors, self.requests = url, [], []
        self.page = page = browser.new_page(base_url=url, viewport={"width": 1280, "height": 900})
        page.set_default_timeout(60_000)
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.on("dialog", lambda dialog: (self.errors.append(dialog.message), dialog.accept()))
        page.on("request", lambda request: self.requests.append(request.url))

    def sign_in(self, token, path="/"):
        self.page.goto(path)
        self.page.get_by_label("Token").fill(token)
        self.page.keyboard.press("Enter")
        expect(self.page.get_by_role("button", name="Sign out")).to_be_visible()
        self.page.wait_for_load_state()
        return self.page

    def check(self):
        """Of the page as it is now, and of all that led to it."""
        found = Axe().run(self.page).response["violations"]
        assert [(one["id"], one["nodes"][0]["html"]) for one in found if one["impact"] in ("serious", "critical")] == []
        assert self.errors == []
        own = (f"{self.url}/", f"blob:{self.url}/", "data:")
        assert [url for url in self.requests if not url.startswith(own)] == []

    def settle(self):
        """Until the video shows the moment that was asked for."""
        expect(self.page.locator("#loading")).to_be_hidden()

    def download(self, name):
        with self.page.expect_download() as download:
            self.page.get_by_role("button", name=name).click()
        return download.value.path()
