"""The page as `guardednodes ui` serves it, and headless Chromium to look at it."""

import contextlib
import os
import shutil
import subprocess
import sys

from playwright.sync_api import sync_playwright

from . import missing


@contextlib.contextmanager
def served(*options):
    """Gives the link that the command prints."""
    command = [sys.executable, "-m", "guardednodes", "ui", "--by", "ann", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[1]
        finally:
            process.terminate()


@contextlib.contextmanager
def chromium():
    """It can resolve no name, so it reaches nothing but loopback."""
    if not (path := shutil.which("chromium")):
        missing("Chromium is not installed.")
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost", "--no-proxy-server"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=offline, chromium_sandbox=os.geteuid() != 0)
