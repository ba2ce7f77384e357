"""Run the benchmarks: all of them, or the modules of `rows/` that are named."""

import argparse
import importlib
import os
import platform
import sys
import tempfile
from datetime import date
from pathlib import Path

from harness import OURS, measure

HERE = Path(__file__).parent
# This topic compares our own interfaces, so it has a table of its own.
WIDE = "interfaces"
WAYS = ["`acall`", "LangChain", "MCP", "CLI", "deepagents", "Pydantic AI", "Agents SDK"]
WIDE_HEADER = f"| Work | Input | `call` | {' | '.join(WAYS)} |\n{'|---' * (len(WAYS) + 3)}|"
HEADER = "| Work | toolcall | Beside | Ratio | Target |\n|---|---|---|---|---|"


def amount(value, unit):
    if unit != "s":
        return f"{value:,.0f} {unit}"
    scale, name = next(
        step
        for step in ((1, "s"), (1e-3, "ms"), (1e-6, "µs"))
        if value >= step[0] or step[1] == "µs"
    )
    return f"{value / scale:.3g} {name}"


def lines(row, costs):
    ours = costs[OURS]
    lead = f"| {row.name} | {amount(ours, row.unit)} "
    if len(costs) == 1:
        yield lead + "| | | |"
    for name, cost in costs.items():
        if name != OURS:
            goal = row.targets.get(name)
            verdict = "met" if goal and cost / ours >= goal else "**missed**"
            target = f"{goal:.2f}, {verdict} " if goal else ""
            yield f"{lead}| {name}, {amount(cost, row.unit)} | {cost / ours:.2f} | {target}|"
            lead = "| | "


def wide_line(row, costs):
    cells = [amount(costs[way], row.unit) if way in costs else "" for way in [OURS, *WAYS]]
    return f"| {row.name} | {' | '.join(cells)} |"


def chart(measured, path):
    from matplotlib import pyplot

    bars = [
        (f"{row.name} ({name})", costs[name] / costs[OURS], goal)
        for row, costs in measured
        for name, goal in row.targets.items()
    ][::-1]
    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "toolcall", "font.size": 8}
    figure, axes = pyplot.subplots(figsize=(9, 0.24 * len(bars) + 1), layout="constrained")
    labels, ratios, goals = zip(*bars, strict=True)
    colours = ["#3b7ea1" if ratio >= goal else "#d1793b" for _, ratio, goal in bars]
    axes.barh(labels, ratios, color=colours)
    axes.scatter(goals, labels, marker="|", color="black", s=120, zorder=3)
    axes.set(xscale="log", xlabel="their cost / ours (tick: target; orange: missed)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(y=0.01)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def publish(measured, wide):
    machine = (
        f"Measured on {date.today()}: {os.cpu_count()} cores, {platform.system()} "
        f"{platform.machine()}, CPython {platform.python_version()}.\n"
    )
    by_work = sorted(wide, key=lambda pair: pair[0].name.partition(" | ")[0])
    tables = {
        "peers": [machine, HEADER, *(line for pair in measured for line in lines(*pair))],
        WIDE: [WIDE_HEADER, *(wide_line(*pair) for pair in by_work)],
    }
    page = HERE / "README.md"
    text = page.read_text()
    for name, table in tables.items():
        before, start, rest = text.partition(f"<!-- {name} -->\n")
        text = before + start + "\n".join(table) + rest[rest.index("\n<!-- end -->") :]
    page.write_text(text)
    chart(measured, HERE / "ratios.svg")


def main():
    topics = sorted(path.stem for path in (HERE / "rows").glob("[a-z]*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", help=", ".join(topics))
    parser.add_argument("--write", action="store_true", help="update README.md and its chart")
    options = parser.parse_args()
    if options.write and options.topics:
        parser.error("--write needs a run of every topic")
    if unknown := {*options.topics} - {*topics}:
        parser.error(f"no such topic: {', '.join(unknown)}")
    sys.path.append(str(HERE.parent))
    # Or a fresh process would spend most of its time compiling, and a large peer most of all.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

    measured, wide = [], []
    print(HEADER)
    for topic in sorted(options.topics or topics, key=WIDE.__eq__):
        if topic == WIDE:
            print("\n" + WIDE_HEADER)
        with tempfile.TemporaryDirectory(prefix="bench") as folder:
            for name in ("XDG_STATE_HOME", "XDG_CACHE_HOME"):
                os.environ[name] = f"{folder}/{name.lower()}"
            (work := Path(folder, "work")).mkdir()
            for row in importlib.import_module(f"rows.{topic}").rows(work):
                pair = row, measure(row)
                (wide if topic == WIDE else measured).append(pair)
                print(*[wide_line(*pair)] if topic == WIDE else lines(*pair), sep="\n", flush=True)
    if options.write:
        publish(measured, wide)


if __name__ == "__main__":
    main()
