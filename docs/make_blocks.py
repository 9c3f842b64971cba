"""Writes docs/blocks.md from the declarations of the library's blocks."""

from pathlib import Path

from blockwire.graph.reference import manual_page
from blockwire.writing import replacing

with replacing(Path(__file__).with_name("blocks.md")) as page:
    page.write_text(manual_page(), encoding="utf-8")
