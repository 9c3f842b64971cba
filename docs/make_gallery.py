"""Rewrites gallery.md and its pictures from the diagrams that ship: python docs/make_gallery.py"""

from pathlib import Path

from PIL import Image

import blockwire as bw
from blockwire.graph.files import shipped

DOCS = Path(__file__).parent
WIDTH, COLOURS = 900, 96

INTRODUCTION = """# Gallery

Each of these ships with Blockwire. To run one, or to start your own from it:

```console
$ blockwire run thin-pulses --plot thin.png
$ blockwire diagrams thin-pulses > mine.json
```

`python docs/make_gallery.py` makes this page from the diagrams' files.
"""


def shrink(path: Path) -> None:
    """A palette makes a plot several times smaller, and the repository with it."""
    with Image.open(path) as image:
        small = image.convert("RGB")
    small.thumbnail((WIDTH, 10 * WIDTH), Image.Resampling.LANCZOS)
    small.quantize(COLOURS, Image.Quantize.FASTOCTREE).save(path, optimize=True)


def section(name: str, diagram: bw.Diagram) -> str:
    drawing, plot = f"images/{name}.svg", f"images/{name}.png"
    diagram.draw(DOCS / drawing)
    bw.simulate(diagram).save_plot(DOCS / plot, title="")
    shrink(DOCS / plot)
    pictures = f"![The diagram of {name}]({drawing})\n\n![The plot of {name}]({plot})"
    return f"## {name}\n\n{diagram.description} ([file](../diagrams/{name}.json))\n\n{pictures}\n"


if __name__ == "__main__":
    (DOCS / "images").mkdir(exist_ok=True)
    diagrams = {name: bw.load(name) for name in shipped()}
    contents = "| name | title |\n|---|---|\n"
    contents += "".join(f"| [{name}](#{name}) | {diagram.name} |\n" for name, diagram in diagrams.items())
    sections = [section(name, diagram) for name, diagram in diagrams.items()]
    (DOCS / "gallery.md").write_text("\n".join([INTRODUCTION, contents, *sections]), encoding="utf-8")
