"""Draws assets/demo.svg from the real screen of `reins demo`. Usage: picture.py PATH_TO_REINS"""

import io
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

# At this size, the map and the inbox are beside the selected robot.
COLUMNS, ROWS = 160, 42
# The width of a cell of DejaVu Sans Mono or Menlo, as a share of its height.
ASPECT = 0.602
# By then the lanes are full, and the map has trails and the place that a robot asks to go to.
SCENE = [r"\b1[3-9]/20", "same failure", "asks to drive", "◎ goal", "► grab"]
TIMEOUT_SECONDS = 120
# Rich's default SVG template would fetch a font from the web.
FRAME = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
text {{ font: {char_height}px "DejaVu Sans Mono", Menlo, monospace; white-space: pre }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" xml:space="preserve">{backgrounds}{matrix}</g>
</svg>
"""


def capture(reins: str, socket: Path) -> str:
    def tmux(*arguments: str) -> str:
        command = ["tmux", "-u", "-f", "/dev/null", "-S", str(socket), *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    tmux("new", "-d", "-x", f"{COLUMNS}", "-y", f"{ROWS}", reins, "demo", "--theme", "dark")
    try:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            screen = tmux("capture-pane", "-p", "-e", "-N")
            plain = Text.from_ansi(screen).plain
            if "same failure" in plain and "▸ agv" not in plain:
                tmux("send-keys", "Home")
            elif all(re.search(part, plain) for part in SCENE):
                return screen
            time.sleep(0.1)
        sys.exit("the demo never showed a failing objective, a request and a goal at the same time")
    finally:
        tmux("kill-server")


def draw(screen: str) -> str:
    console = Console(file=io.StringIO(), record=True, width=COLUMNS)
    console.print(Text.from_ansi(screen.rstrip("\n"), no_wrap=True))
    theme = TerminalTheme((28, 28, 28), (208, 208, 208), [(0, 0, 0)] * 8)
    return console.export_svg(
        title="reins demo", theme=theme, code_format=FRAME, font_aspect_ratio=ASPECT, unique_id="r"
    )


if len(sys.argv) != 2:
    sys.exit(__doc__)
with tempfile.TemporaryDirectory() as folder:
    picture = draw(capture(sys.argv[1], Path(folder) / "tmux"))
Path(__file__).with_name("demo.svg").write_text(picture, encoding="utf-8")
