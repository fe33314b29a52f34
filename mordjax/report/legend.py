"""What a study's intervals are over, and what they leave out, in words."""

from mordjax.report.grid import Grid
from mordjax.report.units import plural


def interval_legend(grid: Grid) -> list[str]:
    settings = grid.index["settings"]
    seeds = "seeds and " if settings["seeds"] > 1 else ""
    recordings = "test recordings" if grid.by_recording else "blocks of the test recordings"
    # A pair with one tested group has no spread over groups, and then the mean has none from it.
    counts = [grid.group_counts[row] for row in grid.averaged if len(grid.recordings[row])]
    fewest = min(counts, default=0)
    groups = grid.groups.noun if grid.groups and fewest > 1 else ""
    within = f"{seeds}the {groups} that were held out" if groups else f"{seeds}{recordings}"

    if len(grid.targets) > 1:
        targets = f"the {len(grid.targets):,} {plural(settings['vary'])} that were held out"
        lines = [f"The 95% interval is over {within}, and for the mean also over {targets}."]
    elif groups:
        tested = f"the {grid.group_counts[-1]:,} {groups} that were held out"
        lines = [f"The 95% interval is over {seeds}{tested}, at these values of {settings['vary']}."]
    else:
        lines = [f"The 95% interval is over {within}. It does not cover other people or places."]

    if len(grid.targets) == 1:
        lines.append(f"The only target is {settings['vary']} {grid.targets[0]}; others may differ.")
    if grid.groups and fewest == 1:
        pairs = "Each pair" if max(counts) == 1 else "At least one pair"
        lines.append(f"{pairs} was tested on only one of the {grid.groups.noun}; others may differ.")
    for count, noun in ((len(grid.targets), plural(settings["vary"])), (fewest, groups)):
        if count == 2:
            lines.append(f"Two {noun} say little about others, so an interval over them is wide.")
    return lines
