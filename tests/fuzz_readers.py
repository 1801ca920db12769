"""Seeds and runs the libFuzzer programs of tests/fuzzers, which `ninja fuzz` builds.

Each keeps its corpus and findings in build/fuzz/NAME.work. Give a finding to build/fuzz/NAME to
see it again.
"""

import argparse
import hashlib
import os
import subprocess
import sys

from fuzzers.seeds import MOST_BYTES, SEEDS
from harness import BUILD

# Past this size an allocation fails, as it would on a small machine.
SANITIZERS = {
    "ASAN_OPTIONS": "allocator_may_return_null=1:max_allocation_size_mb=64:quarantine_size_mb=16",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}
FLAGS = (
    "-entropic=0",
    "-mutate_depth=2",
    "-timeout=120",
    "-rss_limit_mb=4096",
    "-malloc_limit_mb=-1",
    "-print_final_stats=1",
)


def sow(name, corpus):
    seeds = [seed for seed in SEEDS[name]() if len(seed) <= MOST_BYTES]
    corpus.mkdir(parents=True)
    for seed in seeds:
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def fuzz(name, seconds):
    folder = BUILD / "fuzz" / f"{name}.work"
    if not (folder / "corpus").exists():
        sow(name, folder / "corpus")
    limits = (f"-max_total_time={seconds}", f"-max_len={MOST_BYTES}")
    command = [BUILD / "fuzz" / name, *FLAGS, *limits, "corpus"]
    return subprocess.run(command, cwd=folder, env={**os.environ, **SANITIZERS}).returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SEEDS, default=SEEDS)
    parser.add_argument("--seconds", type=int, default=1200, help="for each; default: 1200")
    args = parser.parse_args()
    failed = [name for name in args.only if not fuzz(name, args.seconds)]
    print(f"findings in: {', '.join(failed)}" if failed else "no findings")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
