"""What `inspect --by` adds: why a model may fail in one of the domains."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mordjax.data import Timeline

MAX_RANKED_DOMAINS = 200


def diagnosis_blocks(timeline: "Timeline", view: str, domains: Mapping[str, Sequence[int]]) -> Iterator[str]:
    """The ranked channels and features, and the recordings most often wrong. `view` names the factors."""
    from mordjax.data import Timeline
    from mordjax.report import diagnosis as shown
    from mordjax.report.tables import as_text, printable
    from mordjax.study.diagnosis import Diagnosis, against_the_rest
    from mordjax.training import get_method

    if not 2 <= len(domains) <= MAX_RANKED_DOMAINS:
        yield f"A ranking needs from 2 to {MAX_RANKED_DOMAINS} domains, and {view} makes {len(domains):,}."
        return
    # Users choose channels by this ranking, so it must not know the test labels.
    entries = (e.without_labels() if e.split == "test" else e for e in timeline.dataset.entries)
    data = replace(timeline.dataset, entries=tuple(entries))
    found = Diagnosis(Timeline(data, timeline.window), range(len(data)), [get_method("robust")])
    rows = [tuple(members) for members in domains.values()]
    shifts = shown.shift_table(found.shifts(against_the_rest([f"{view} {name}" for name in domains], rows)))
    if shifts.empty:
        yield f"Nothing is ranked, because no two domains share a channel and hold a {timeline.example_name}."
        return
    yield printable(shown.headline(shifts))
    for table in shown.shown_shifts(shifts):
        yield as_text(f"The {table.index.name}s that move most between domains", table)
    yield "\n".join(shown.LEGEND)
    if answers := list(found.answers(rows)):
        errors = shown.error_table(answers, [entry.recording.name for entry in data.entries], data.classes)
        judge = "extra trees that learned from other domains"
        if errors.empty:
            yield f"No recording got a wrong answer from {judge}."
        else:
            yield as_text(f"The recordings most often wrong, for {judge}", shown.shown_errors(errors))
