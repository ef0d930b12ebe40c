"""Run the benchmarks: `make bench`, or `make bench ARGS="peers --quick"` for some of them."""

import argparse
from importlib import import_module

TOPICS = [
    "pace",
    "peers",
    "paths",
    "growth",
    "memory",
    "accuracy",
    "teaching",
    "batch",
    "dirichlet",
    "measure",
    "quantize",
    "reading",
    "report",
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("topics", nargs="*", default=TOPICS, help=", ".join(TOPICS))
parser.add_argument("--quick", action="store_true", help="small inputs, to see that all works")
options = parser.parse_args()
for topic in options.topics:
    print(f"\n## {topic}", flush=True)
    import_module(f"tests.benchmarks.{topic}").run(options.quick)
