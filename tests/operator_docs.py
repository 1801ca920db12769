"""Rewrites the tables of docs/operators.md, from the frontend's table and operator_limits.txt."""

import subprocess
import textwrap
from pathlib import Path

import onnx
from checker import BUILD

PAGE = BUILD.parent / "docs" / "operators.md"
LIMITS = Path(__file__).with_name("operator_limits.txt")
MARK = "<!-- tests/operator_docs.py writes the rest of this page. -->\n"
SIGNED = {"i8", "i16", "i32", "i64"}
UNSIGNED = {"u8", "u16", "u32", "u64"}
FLOATS = {"f16", "bf16", "f32", "f64"}
GROUPS = {
    "numbers": SIGNED | UNSIGNED | FLOATS,
    "integers": SIGNED | UNSIGNED,
    "floats": FLOATS,
    "signed": SIGNED,
    "unsigned": UNSIGNED,
}


def read_table():
    """By domain and name: each row's opset, and its types."""
    text = subprocess.check_output([BUILD / "tools" / "list_operators"], text=True)
    table = {}
    for domain, name, since, *types in map(str.split, text.splitlines()):
        table.setdefault(domain, {}).setdefault(name, {})[int(since)] = set(types)
    return table


def read_limits():
    limits = {}
    for line in LIMITS.read_text().splitlines():
        if line and not line.startswith("#"):
            names, limit = line.split(": ", 1)
            for name in names.split():
                limits.setdefault(name, []).append(limit)
    return limits


def describe_types(types, every_type):
    if types == every_type:
        return "any"
    words = []
    for word, group in GROUPS.items():
        if group <= types:
            words.append(word)
            types = types - group
    return ", ".join(words + sorted(types))


def list_missing(table):
    schemas = {(s.domain or "ai.onnx", s.name) for s in onnx.defs.get_all_schemas()}
    return sorted(name for domain, name in schemas if domain in table and name not in table[domain])


def write_tables():
    table, limits = read_table(), read_limits()
    every_type = max(table["ai.onnx"]["Reshape"].values(), key=len)
    lines = ["", "## Not supported", "", textwrap.fill(", ".join(list_missing(table)) + ".", 100)]
    for domain, operators in sorted(table.items()):
        lines += ["", f"## {domain}", "", "| operator | from opset | first input | limits |"]
        lines.append("| --- | --- | --- | --- |")
        for name, rows in sorted(operators.items()):
            types = describe_types(rows[max(rows)], every_type)
            own = limits.pop(name if domain == "ai.onnx" else f"{domain}.{name}", [])
            lines.append(f"| {name} | {min(rows)} | {types} | {' '.join(own)} |")
    if limits:
        raise ValueError(f"{LIMITS.name} names unknown operators: {', '.join(limits)}")
    return "\n".join(lines) + "\n"


def current_page():
    return PAGE.read_text().split(MARK)[0] + MARK + write_tables()


if __name__ == "__main__":
    PAGE.write_text(current_page())
