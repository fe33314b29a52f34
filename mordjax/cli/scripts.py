"""The command line that the experiment scripts share with `study`."""

import inspect
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from mordjax.cli.options import DATA_HELP
from mordjax.cli.running import run
from mordjax.cli.study import run_stoppable, show_study, study, study_arguments


def experiment(
    description: str | None,
    data: Sequence[str],
    vary: Sequence[str],
    within: Sequence[str] = (),
    body: Callable[..., object] = show_study,
    headline: Callable[..., object] | None = None,
    **defaults: Any,
) -> None:
    """Run a script that takes `--data` and the options of `study`, with defaults of its own.

    For each dataset it calls `body(dataset, **arguments of run_study)`. Unless told otherwise, it varies
    the first of `vary` that the dataset has, within those of `within` that it has.

    `headline` chooses its own methods and protocols. It takes the place of `body`, unless the user asks for
    another study with `--methods`, `--protocol`, `--group` or `--sweep`.
    """

    def command(**options: Any) -> None:
        from mordjax.data import load_dataset

        names, arguments = options.pop("data"), study_arguments(options)
        for name in names:
            dataset, own = load_dataset(name), dict(arguments)
            own["vary"] = own["vary"] or next((f for f in vary if f in dataset.factors), vary[0])
            usual = [f for f in within if f in dataset.factors and f != dataset.factor(own["vary"])]
            own["within"] = own["within"] or usual
            own["out"] /= re.sub(r"\W+", "-", name).strip("-") if names[1:] else ""
            is_usual = own["protocol"] == "strict" and not (
                own.get("methods") or own["group"] or own["sweep"]
            )
            if headline and is_usual:
                del own["protocol"]
                run_stoppable(headline, dataset, own | {"skip_unsuited": True})
            else:
                run_stoppable(body, dataset, own)

    defaults = {"data": list(data), "vary": None, "out": Path("results", Path(sys.argv[0]).stem)} | defaults
    parameters = {
        name: p.replace(default=defaults.get(name, p.default))
        for name, p in inspect.signature(study).parameters.items()
    }
    parameters["data"] = parameters["data"].replace(annotation=Annotated[list[str], Option(help=DATA_HELP)])
    command.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    command.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    program = Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    program.command(help=description)(command)
    run(program)
