"""Make the README's picture of the crash window, and the runbook's of the page."""

import runpy
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # for `support`

from support import ROOT
from support.browser import chromium, served

if __name__ == "__main__":
    draw = runpy.run_path(ROOT / "notebooks/pictures.py")["draw_crash_window"]
    (ROOT / "docs/crash-window.png").write_bytes(draw().data)
    with served("--demo") as link, chromium() as browser:
        page = browser.new_page(viewport={"width": 960, "height": 800}, device_scale_factor=1.5)
        page.goto(link)
        page.screenshot(path=ROOT / "docs/page.png")
