"""python -m scripts.benchmark [PART]... [--chart FILE.png]: print the results as Markdown."""

import argparse
from importlib import import_module

from scripts.benchmark.timing import Result

TARGETS = {
    "A": "arrays.large",
    "B": "arrays.small training.small",
    "C": "files.parquet",
    "D": "files.csv",
    "E": "streams.updates",
    "F": "streams.auc_per_event",
    "G": "streams.ap_per_event",
    "H": "streams.batches",
    "I": "streams.rolling",
    "J": "scale.billion",
    "K": "files.start_up",
    "L": "monitor.catching_up",
    "M": "monitor.holding",
    "N": "groups.group_auc",
    "O": "joining.two_files",
}
MORE = {
    "array-shapes": "arrays.shapes",
    "stream-shapes": "streams.shapes",
    "interpreted": "streams.interpreted",
    "growth": "streams.growth",
    "columns": "calls.columns",
    "events": "calls.events",
    "state": "calls.state",
    "formats": "files.formats",
    "small-files": "files.small_files",
    "features": "files.features",
    "functions": "training.functions training.river_loop",
    "pytorch": "training.validation_loop",
    "groups": "groups.compare groups.many_groups",
    "figures": "figures.sliding figures.segments",
    "folder": "scale.folder",
    "alerts": "alerts.many_segments alerts.estimates",
}


def duration(seconds: float | None, unit: str) -> str:
    if seconds is None:
        return ""
    seconds = float(f"{seconds:.3g}")  # first, or 999.9 ms would print as 1e+03 ms
    name, size = next(pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 0)) if seconds >= pair[1])
    return f"{seconds / (size or 1e-6):.3g} {name}" + (f"/{unit}" if unit else "")


def row(result: Result) -> str:
    target = ""
    if result.target:
        target = f"{result.target:.2g}x" + ("" if result.ratio >= result.target else ", **missed**")
    cells = (
        result.key,
        result.work,
        duration(result.ours, result.unit),
        f"{duration(result.theirs, '')} ({result.peer})" if result.peer else "",
        f"{result.ratio:.{1 if result.ratio >= 3 else 2}f}x" if result.ratio else "",
        target,
        result.note,
    )
    return "| " + " | ".join(cells) + " |"


def draw(results: list[Result], path: str) -> None:
    import altair as alt

    values = [
        {
            "work": f"{result.key}  {result.work}".replace("`", ""),
            "ratio": result.ratio,
            "target": result.target,
            "end": max(result.ratio, result.target),
        }
        for result in results
        if result.target and result.target >= 1
    ]
    base = alt.Chart(alt.Data(values=values), width=380).encode(
        y=alt.Y("work:N", sort=None, title=None, axis=alt.Axis(labelLimit=400, ticks=False))
    )
    title = "Times as fast as the fastest peer (black marks are the targets)"
    bars = base.mark_bar(color="#2f6fbf").encode(x=alt.X("ratio:Q", title=title))
    text = alt.Text("ratio:Q", format=".3~r")
    labels = base.mark_text(align="left", dx=5).encode(x="end:Q", text=text)
    targets = base.mark_tick(color="black", thickness=2).encode(x="target:Q")
    (bars + labels + targets).configure_view(stroke=None).save(path, scale_factor=1.5)


def main() -> None:
    parts = TARGETS | MORE
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help=f"any of {', '.join(parts)}; by default every target"
    )
    parser.add_argument("--chart", help="also draw the ratios into this file")
    arguments = parser.parse_args()
    print("| | Work | streampr | Peer | Ratio | Target | Note |\n|---|---|--:|--:|--:|---|---|")
    results = []
    for name in " ".join(parts[part] for part in arguments.parts or TARGETS).split():
        module, function = name.split(".")
        for result in getattr(import_module(f"scripts.benchmark.{module}"), function)():
            print(row(result), flush=True)
            results.append(result)
    if arguments.chart:
        draw(results, arguments.chart)


if __name__ == "__main__":
    main()
