#!/usr/bin/env python3
"""Prints the timed trials of tuning files as CSV, to fit the cost models to."""

import csv
import json
import sys
from collections.abc import Iterator
from pathlib import Path


def fields(text: str) -> dict[str, str]:
    return dict(word.split("=") for word in text.split() if "=" in word)


def rows(path: Path) -> Iterator[dict[str, object]]:
    for device in json.loads(path.read_text(encoding="utf-8"))["devices"]:
        for key, entry in device["kernels"].items():
            for schedule, trial in entry["trials"].items():
                if isinstance(trial, list):
                    yield {
                        "device": device["name"],
                        "target": device["target"],
                        "key": key,
                        "node": entry["node"],
                        "default_us": entry["default_us"],
                        "us": trial[0],
                        "predicted": trial[1],
                        **fields(entry["sizes"]),
                        "template": schedule.split()[0],
                        **fields(schedule),
                    }


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit("usage: tuning_csv.py FILE.tuning.json...")
    table = [row for name in sys.argv[1:] for row in rows(Path(name))]
    columns = list(dict.fromkeys(column for row in table for column in row))
    writer = csv.DictWriter(sys.stdout, columns, restval=0, lineterminator="\n")
    writer.writeheader()
    writer.writerows(table)


if __name__ == "__main__":
    main()
