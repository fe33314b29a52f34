"""Run every benchmark against the peers with its defaults. Needs Linux and the extra "mordjax[peers]".

python experiments/speed/suite.py DATA/mtranssee
"""

import subprocess
import sys
from pathlib import Path

import typer

GENERATED = ("agreement", "step", "table", "scoring", "startup", "doors", "growth")
RECORDED = ("adapt", "accuracy", "features")


def main(mtranssee: Path) -> None:
    for name in (*GENERATED, *RECORDED):
        script = Path(__file__).with_name(f"{name}.py")
        subprocess.run([sys.executable, script, *[mtranssee] * (name in RECORDED)], check=True)


if __name__ == "__main__":
    typer.run(main)
