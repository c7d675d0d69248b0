"""An HTML report in a real Chromium. Any script error or network request fails the test."""
import contextlib
import json
import subprocess
from pathlib import Path

from support import processes
from support.paths import ROOT, missing, tool

ROW_HEIGHT = 20


@contextlib.contextmanager
def start_browser():
    if not (ROOT / "node_modules/playwright-core").exists():
        missing("playwright-core: run npm ci")
    driver = processes.start([tool("node"), "tests/browser/driver.js", tool("chromium")],
                             cwd=ROOT, stderr=None, encoding="utf-8")
    try:
        yield Page(driver)
    finally:
        driver.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            driver.wait(processes.PATIENCE_S)
        processes.end(driver)


class Page:
    """The report draws within its event handlers, so nothing here has to wait for it."""

    def __init__(self, driver):
        self.driver = driver

    def call(self, method, *values):
        """Calls a method of Playwright's Page."""
        print(json.dumps([method, *values]), file=self.driver.stdin, flush=True)
        answer = json.loads(self.driver.stdout.readline())
        assert not answer["complaints"], answer["complaints"]
        return answer["result"]

    def open(self, path, fragment="", width=1280, scheme="light"):
        self.call("open", Path(path).resolve().as_uri() + fragment,
                  {"viewport": {"width": width, "height": 1400}, "colorScheme": scheme})
        return self

    def evaluate(self, expression):
        return self.call("evaluate", expression)

    def each(self, selector, expression):
        """The expression's value for each `node` that the selector finds."""
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})]"
                             f".map((node) => {expression})")

    def text(self, selector):
        return "\n".join(self.each(selector, "node.textContent"))

    def rows(self, table):
        return self.each(f"{table} tbody tr", "[...node.cells].map((cell) => cell.textContent)")

    def section(self, title):
        """A table about the chosen function."""
        return self.rows(f"#details table[aria-label^='{title}']")

    def figures(self):
        """The figure on each metric's card."""
        return dict(self.each("#metrics button",
                              "[node.dataset.key, node.querySelector('.figure').textContent]"))

    def selves(self):
        """Each function that has something in the column Self."""
        return {row[0]: row[1] for row in self.rows("#functions") if row[1].split()[0] != "0"}

    def fragment(self):
        return self.evaluate("location.hash")

    def click(self, selector):
        self.call("dispatchEvent", selector, "click")

    def choose(self, control, label):
        self.call("selectOption", control, {"label": label})

    def press(self, *keys):
        for key in keys:
            self.call("keyboard.press", key)

    def point(self, selector, across, down):
        """Moves the mouse to a share of an element's width, and some pixels below its top."""
        box = self.each(selector, "node.getBoundingClientRect().toJSON()")[0]
        self.call("mouse.move", box["x"] + across * box["width"], box["y"] + down)

    def frame_at(self, across, row):
        """Points at the flame graph, and returns the lines of the tooltip."""
        self.point("#flame", across, (row + 0.5) * ROW_HEIGHT)
        return self.each("#tooltip:not([hidden]) p", "node.textContent")

    def colour_at(self, across, row):
        """Red, green and blue of the flame graph, above the frame's label."""
        return self.each("#flame", f"[...node.getContext('2d').getImageData({across} * node.width,"
                                   f" {row * ROW_HEIGHT + 2}, 1, 1).data]")[0][:3]

    def tap(self):
        self.call("mouse.down")
        self.call("mouse.up")
