"""Run every benchmark against the peers with its defaults. Needs Linux and the extra "mordjax[peers]".

python experiments/speed/suite.py DATA
"""

import subprocess
import sys
from pathlib import Path

import typer

GENERATED = ("agreement", "step", "network", "table", "scoring", "startup", "live", "doors", "growth")
RECORDED = {"adapt": "mtranssee", "features": "mtranssee", "accuracy": "."}
"""With the folder that each reads."""


def main(data: Path) -> None:
    for name in (*GENERATED, *RECORDED):
        script = Path(__file__).with_name(f"{name}.py")
        arguments = [data / RECORDED[name]] if name in RECORDED else []
        subprocess.run([sys.executable, script, *arguments], check=True)


if __name__ == "__main__":
    typer.run(main)
