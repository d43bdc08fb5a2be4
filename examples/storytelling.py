"""What the examples share: printing a step, and saving a figure in ./figures."""

from pathlib import Path

from matplotlib import pyplot


def tell(heading, *results):
    print(f"\n== {heading}\n")
    print(*results, sep="\n\n")


def save(drawn, name):
    Path("figures").mkdir(exist_ok=True)
    drawn.figure.savefig(f"figures/{name}.png", dpi=110)
    pyplot.close(drawn.figure)
