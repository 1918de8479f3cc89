"""A format in a file of its own: a line that names it, and then JSON. Run it as the command."""

import json

import numpy as np

from dimscan.io.formats import FORMATS, Format, Signature
from dimscan.io.source import ORIGIN, Block, Source, reading


class ToySource(Source):
    def __init__(self, path, read_options):
        with reading(path, "a toy file", ValueError):
            content = json.loads(path.read_text().removeprefix("TOY1\n"))
        super().__init__(str(path), content["names"], read_options)
        self._values, self.origin = np.array(content["rows"], float), content.get(ORIGIN)

    def blocks(self, chosen, carry=()):
        yield Block(self.without_nodata(self._values[:, chosen]), np.arange(len(self._values)))


def save(path, names, rows, **tags):
    path.write_text("TOY1\n" + json.dumps({"names": list(names), "rows": rows.tolist(), **tags}))
    return path


def write(path, output):
    save(path, output.names, np.vstack([block.values for block in output.blocks]), **output.tags)


TOY = Format(
    "a toy",
    (".toy",),
    "toy_format:ToySource",
    "toy_format:write",
    (Signature(rb"TOY1\n", "a toy file"),),
    records_model=True,
)

if __name__ == "__main__":
    FORMATS["toy"] = TOY
    from dimscan.cli.app import main

    main()
