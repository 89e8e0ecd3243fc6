"""Run every benchmark, or those named, and print their tables as Markdown."""

import subprocess
import sys

from tests.support import ROOT

PARTS = (
    "daemon", "stream", "replay", "scale", "sequences", "shapes",
    "feeds", "robot", "web", "cluster",
)  # fmt: skip

failed = []
for part in sys.argv[1:] or PARTS:
    print(f"\n### {part}\n", flush=True)
    # A process each, so that no part inherits another's threads or memory.
    if subprocess.run([sys.executable, "-m", f"benchmarks.{part}"], cwd=ROOT).returncode:
        failed.append(part)
sys.exit(f"these did not finish: {', '.join(failed)}" if failed else 0)
