"""Refusing what cannot be trained or scored, before any run starts."""

from collections import defaultdict
from collections.abc import Sequence

from mordjax.data import CrossValidator
from mordjax.data.findings import listing
from mordjax.data.splits import check_source, check_target
from mordjax.errors import MordjaxError
from mordjax.pipeline.prepare import classes_of
from mordjax.study.executor import Job, StudyExecutor


def check_jobs(executor: StudyExecutor, jobs: Sequence[Job]) -> list[str]:
    """Raise for the first job that is impossible; return notes on those that are possible but limited."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    checked = set()
    for job in sorted(jobs, key=lambda job: (str(job.window), job.seed, job.fold, job.pair.name)):
        splitter, pair, percent = executor.splitter(job.window), job.pair, job.method.label_percent
        if (case := (job.window, job.seed, job.fold, pair, percent)) not in checked:
            checked.add(case)
            timeline, split = splitter.timeline, splitter.split(pair, job.seed, percent, job.fold)
            check_source(timeline, pair, split)
            check_target(timeline, pair, split)
            if executor.validate and not len(split.validation):
                raise MordjaxError(
                    f"A sweep selects on a validation part, and that of {pair.source_name} holds no "
                    f"{timeline.example_name}. Record more, or use a shorter window."
                )
            taught, offered, labelled, _, tested = (set(classes_of(timeline, part)) for part in split)
            lacking = {
                "Tested in a target but unknown to its source": tested - taught,
                "In a target's training part but absent from its test part": offered - tested,
            }
            place = pair.target_name
            if isinstance(splitter, CrossValidator):
                lacking, place = (
                    {"Held out altogether, and so scored as missed": tested - taught},
                    splitter.fold_name(job.fold),
                )
            if percent:
                lacking[f"{percent:g}% of the frames buys no labelled window of"] = offered - labelled
            for what, labels in lacking.items():
                for label in sorted(labels):
                    found[what][f"{label} ({place})"] = None
        executor.prepare(job)
    return [f"{what}: {listing(list(names))}." for what, names in found.items()]
