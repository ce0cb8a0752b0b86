"""A real browser. With SCREENSHOTS set to a folder, `look` saves a picture of each view there."""

import os
import shutil
from contextlib import asynccontextmanager
from itertools import product
from pathlib import Path

from playwright.async_api import async_playwright, expect

from tests.support.needs import require

SCREENS = {"desktop": {"width": 1100, "height": 640}, "phone": {"width": 375, "height": 700}}
PATIENCE_MS = 60_000

expect.set_options(timeout=PATIENCE_MS)


@asynccontextmanager
async def open_tab(**options):
    """Fails the test on a script's error, a breach of the page's policy, or a request elsewhere."""
    # The shell is the same browser without its windows, and costs half the time.
    chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    require(chromium, "chromium-headless-shell or chromium")
    complaints, requested = [], []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        tab = await browser.new_page(viewport=SCREENS["phone"], **options)
        tab.set_default_timeout(PATIENCE_MS)
        tab.on("pageerror", complaints.append)
        tab.on("console", lambda said: "Policy" in said.text and complaints.append(said.text))
        tab.on("request", lambda request: requested.append(request.url))
        yield tab
        await browser.close()
    assert complaints == []
    assert [url for url in requested if not url.startswith("http://127.0.0.1:")] == []


async def look(tab, name, full_page=True):
    """Returns the page's text, having checked that it fits a phone."""
    assert await tab.evaluate("document.documentElement.scrollWidth") <= SCREENS["phone"]["width"]
    if folder := os.environ.get("SCREENSHOTS"):
        for screen, scheme in product(("desktop", "phone"), ("dark", "light")):
            await tab.set_viewport_size(SCREENS[screen])
            await tab.emulate_media(color_scheme=scheme)
            path = Path(folder, f"{name}-{screen}-{scheme}.png")
            await tab.screenshot(path=path, full_page=full_page)
    return await tab.inner_text("main")
