"""Run the benchmarks that are named, or all of them, and print Markdown tables."""

import argparse
import importlib
from pathlib import Path

from benchmarks.harness import Skip


def main():
    modules = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    names = [path.stem for path in modules if "\ndef measure(" in path.read_text("utf-8")]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(names))
    chosen = parser.parse_args().names or names
    for name in set(chosen) - set(names):
        parser.error(f"there is no benchmark {name!r}; choose from {', '.join(names)}")
    for name in chosen:
        print(
            f"\n## {name}\n\n| work | termsift | against | ratio | target |\n|---|---|---|---|---|"
        )
        try:
            for row in importlib.import_module(f"benchmarks.{name}").measure():
                ratio = f"{row.ratio:.{3 if row.ratio < 999 else 6}g}"
                target = row.target if row.met else f"{row.target}, missed"
                print(
                    f"| {row.work} | {row.ours} | {row.against} | {ratio} | {target} |", flush=True
                )
        except (Skip, ModuleNotFoundError) as reason:
            print(f"Skipped: {reason}. See docs/performance.md for the peers and the data.")


if __name__ == "__main__":
    main()
