"""Make the runbook's picture of the page."""

from support import ROOT
from support.browser import chromium, served

if __name__ == "__main__":
    with served("--demo") as link, chromium() as browser:
        page = browser.new_page(viewport={"width": 960, "height": 800}, device_scale_factor=1.5)
        page.goto(link)
        page.screenshot(path=ROOT / "docs/page.png")
