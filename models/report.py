"""The benchmark's results, and their forms as JSON, as Markdown tables and as an SVG chart."""

import json
import math
import statistics
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from html import escape
from pathlib import Path
from typing import Any

BANDWIDTH_ROWS = ("layer_norm", "softmax", "transpose", "elementwise")
ROW_LENGTH = 4096  # of their one input
COLOURS = {
    "fp32": "#2f6fb3",
    "tf32": "#3a9a6b",
    "fp16": "#d9822b",
    "int8": "#a04f9e",
    "int8-dynamic": "#7a7a7a",
}


@dataclass
class Result:
    """One row at one precision. Its sides are clonx, dynamic, tuned, peer, compiled and copy.
    A quantised row also has a reference: ONNX Runtime's error on the same model."""

    model: str
    size: int  # the batch, or a single operation's rows
    precision: str
    sides: dict[str, dict[str, Any]] = field(default_factory=dict)
    profile: dict[str, Any] | None = None
    failures: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        return f"{self.model}:{self.size}"

    @property
    def is_network(self) -> bool:
        return self.model != "matmul" and self.model not in BANDWIDTH_ROWS

    def figure(self, side: str, key: str = "median_ms") -> float | None:
        return self.sides.get(side, {}).get(key)

    def ratio(self, side: str, to: str) -> float | None:
        ours, theirs = self.figure(side), self.figure(to)
        return ours / theirs if ours and theirs else None

    def rate(self, side: str) -> float | None:
        """TFLOP/s for matmul, else GB/s read and written."""
        milliseconds = self.figure(side)
        element = 2 if self.precision == "fp16" else 4
        work = (
            self.size**3 / 1e9 if self.model == "matmul" else self.size * ROW_LENGTH * element / 1e6
        )
        return 2 * work / milliseconds if milliseconds else None


@dataclass
class Report:
    commands: list[str]
    results: list[Result]

    def save(self, path: Path) -> None:
        write_file(path, json.dumps(asdict(self), indent=1))


def load_reports(paths: list[Path]) -> Report:
    """A later file's result replaces an earlier one's."""
    saved = [json.loads(path.read_text()) for path in paths]
    results = [Result(**result) for report in saved for result in report["results"]]
    latest = {(result.label, result.precision): result for result in results}
    return Report([line for report in saved for line in report["commands"]], [*latest.values()])


def write_file(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n")


@dataclass(frozen=True)
class Column:
    title: str
    style: str
    read: Callable[[Result], float | None]
    has_mean: bool = False

    def cell(self, result: Result) -> str:
        value = self.read(result)
        return "" if value is None else format(value, self.style)

    def mean(self, results: list[Result]) -> str:
        """Left out unless every row has its figure, since a failure must not improve it."""
        values = [value for result in results if (value := self.read(result))]
        if not self.has_mean or len(values) < len(results):
            return ""
        return f"**{statistics.geometric_mean(values):{self.style}}**"


def figure(title: str, side: str, key: str = "median_ms", style: str = ".3f") -> Column:
    return Column(title, style, lambda result: result.figure(side, key))


def ratio(title: str, side: str, to: str, style: str = ".2f") -> Column:
    return Column(title, style, lambda result: result.ratio(side, to), has_mean=True)


def rate(title: str, side: str) -> Column:
    return Column(title, ",.1f", lambda result: result.rate(side))


ERRORS = [figure("error", "clonx", "error", ".1e"), figure("peer's error", "peer", "error", ".1e")]
NETWORK_COLUMNS = [
    figure("clonx, ms", "clonx"),
    figure("peer, ms", "peer"),
    ratio("ratio", "clonx", "peer"),
    figure("torch.compile, ms", "compiled"),
    ratio("ratio to that", "clonx", "compiled"),
    ratio("dynamic / static", "dynamic", "clonx"),
    ratio("untuned / tuned", "clonx", "tuned"),
    *ERRORS,
    figure("ONNX Runtime's error", "reference", "error", ".1e"),
    figure("launches", "clonx", "launches", ".0f"),
]
MATMUL_COLUMNS = [
    rate("clonx, TFLOP/s", "clonx"),
    rate("tuned", "tuned"),
    rate("peer", "peer"),
    ratio("share of the peer's", "peer", "clonx", ".0%"),
    *ERRORS,
]
BANDWIDTH_COLUMNS = [
    rate("clonx, GB/s", "clonx"),
    rate("tuned", "tuned"),
    rate("peer", "peer"),
    rate("torch.compile", "compiled"),
    rate("copy", "copy"),
    ratio("share of the copy's", "copy", "clonx", ".0%"),
    *ERRORS,
]


def against_own(precision: str, results: list[Result]) -> Column:
    """A quantised row's time over clonx's on the float model."""
    floats = {r.label: r.figure("clonx") for r in results if r.precision == precision}

    def read(result: Result) -> float | None:
        ours, theirs = result.figure("clonx"), floats.get(result.label)
        return ours / theirs if ours and theirs and "reference" in result.sides else None

    return Column(f"over our {precision}", ".2f", read, has_mean=True)


def format_table(title: str, results: list[Result], columns: list[Column]) -> str:
    columns = [column for column in columns if any(map(column.cell, results))]
    rows = [[title, *(column.title for column in columns)], ["---", *["---:"] * len(columns)]]
    for result in results:
        label = result.label + (" (failed)" if result.failures else "")
        rows.append([label, *(column.cell(result) for column in columns)])
    means = [column.mean(results) for column in columns]
    if len(results) > 1 and any(means):
        rows.append(["**geometric mean**", *means])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows)


def describe_sides(results: list[Result]) -> list[str]:
    forms = {
        "clonx": "- clonx: {device}, driver {driver}, plan `{plan}`",
        "peer": "- peer: {device}, {name}",
    }
    lines = [
        form.format_map(result.sides[side])
        for side, form in forms.items()
        for result in results
        if result.figure(side)
    ]
    return list(dict.fromkeys(lines))


def format_markdown(report: Report) -> str:
    blocks = []
    own = [against_own(precision, report.results) for precision in ("fp16", "fp32")]
    for precision in COLOURS:
        results = [result for result in report.results if result.precision == precision]
        groups = [
            ([result for result in results if result.is_network], NETWORK_COLUMNS + own),
            ([result for result in results if result.model == "matmul"], MATMUL_COLUMNS),
            ([result for result in results if result.model in BANDWIDTH_ROWS], BANDWIDTH_COLUMNS),
        ]
        blocks += [format_table(precision, *group) for group in groups if group[0]]
    commands = [f"- command: `python {command}`" for command in report.commands]
    return "\n\n".join([*blocks, "\n".join([*describe_sides(report.results), *commands])])


def svg_text(x: float, y: float, text: str, anchor: str = "start", colour: str = "#222") -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{escape(text)}</text>'


def format_chart(report: Report) -> str:
    """A bar for each network and precision: clonx's time as a share of the peer's."""
    networks = [result for result in report.results if result.is_network]
    labels = list(dict.fromkeys(result.label for result in networks))
    precisions = [name for name in COLOURS if any(r.precision == name for r in networks)]
    ratios = {(r.label, r.precision): r.ratio("clonx", "peer") for r in networks}
    left, span, top, bar = 140, 440, 56, 13
    pitch = bar * len(precisions) + 9
    bottom = top + pitch * len(labels)
    unit = span / max(1.25, math.ceil(4 * max(filter(None, ratios.values()), default=1)) / 4)
    parts = [svg_text(12, 20, "clonx's time over the peer's: shorter is faster")]
    for i, precision in enumerate(precisions):
        parts.append(svg_text(left + 60 * i, 42, f"■ {precision}", colour=COLOURS[precision]))
    peer = left + unit
    parts.append(f'<path d="M{peer:.0f} {top - 6}V{bottom}" stroke="#888" stroke-dasharray="4"/>')
    parts.append(svg_text(peer, bottom + 15, "peer", "middle"))
    for row, label in enumerate(labels):
        parts.append(svg_text(left - 8, top + row * pitch + pitch / 2, label, "end"))
        for i, precision in enumerate(precisions):
            value = ratios.get((label, precision))
            y, length = top + row * pitch + i * bar, unit * (value or 0)
            size = f'width="{length:.0f}" height="{bar - 2}"'
            parts.append(f'<rect x="{left}" y="{y}" {size} fill="{COLOURS[precision]}"/>')
            parts.append(svg_text(left + length + 4, y + 10, f"{value:.2f}" if value else "none"))
    size = f'width="{left + span + 50}" height="{bottom + 26}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *parts, "</svg>"])
