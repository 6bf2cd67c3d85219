"""Break each rule of the protocol in a copy of the tree, and see the simulation catch it.

Usage: mutants.py [NAME ...]
"""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COPY = ROOT / "target" / "mutant"
SOURCE = COPY / "shared" / "src"
# A run stops at its first broken promise, so only a survivor pays for all of these.
SCHEDULES = os.environ.get("SCHEDULES", "20000")


@dataclass
class Mutant:
    name: str
    breaks: list[str]
    edits: list[dict[str, str]]
    test: str = "seeded_schedules"


def mutate(edit: dict[str, str]) -> None:
    """Apply one edit. White space in the old text matches any, so reformatting does no harm."""
    path = SOURCE / edit["file"]
    pattern = r"\s*".join(map(re.escape, edit["old"].split()))
    text, count = re.subn(pattern, lambda _: edit["new"], path.read_text())
    if count != 1:
        sys.exit(f"{edit['file']} holds {edit['old']!r} {count} times: update mutants.toml")
    path.write_text(text)


def simulate(test: str) -> str:
    # The profile differs from the checkout's own, so the two never share a built library.
    command = ["cargo", "test", "--config", "profile.dev.debug=false", "--locked", "--workspace"]
    command += ["--test", "simulation", "--", test, "--nocapture"]
    variables = os.environ | {"CARGO_TARGET_DIR": str(ROOT / "target"), "SCHEDULES": SCHEDULES}
    run = subprocess.run(
        command, cwd=COPY, env=variables, capture_output=True, text=True, check=False
    )
    if "test result" not in run.stdout:
        sys.exit(run.stderr)
    return run.stdout + run.stderr


@contextlib.contextmanager
def applied(mutant: Mutant) -> Iterator[None]:
    originals = {path: path.read_text() for path in (SOURCE / it["file"] for it in mutant.edits)}
    for edit in mutant.edits:
        mutate(edit)
    yield
    for path, text in originals.items():
        path.write_text(text)


def is_caught(mutant: Mutant) -> bool:
    with applied(mutant):
        found = re.search(r"broken promise: ((.+?):.*)\nin (.*)", simulate(mutant.test))
    if not found:
        print(f"SURVIVED  {mutant.name}", flush=True)
        return False
    expected = found[2] in mutant.breaks
    print(
        f"{'caught' if expected else 'MISREAD':8}  {mutant.name}: {found[1]} ({found[3]})",
        flush=True,
    )
    return expected


def main() -> None:
    listed = tomllib.loads((ROOT / "tests" / "simulation" / "mutants.toml").read_text())
    names = sys.argv[1:] or list(listed)
    if unknown := set(names) - set(listed):
        sys.exit(f"no mutant is named {', '.join(unknown)}; there are {', '.join(listed)}")
    shutil.rmtree(COPY, ignore_errors=True)
    skipped = shutil.ignore_patterns("node_modules")
    COPY.mkdir(parents=True)
    for name in ("Cargo.toml", "Cargo.lock", "README.md"):
        shutil.copy(ROOT / name, COPY)
    for name in ("functions", "infra", "shared", "tests"):
        shutil.copytree(ROOT / name, COPY / name, ignore=skipped, copy_function=shutil.copy)
    mutants = [Mutant(name, **listed[name]) for name in names]
    # An edit that no longer applies is found before any time goes on builds.
    for mutant in mutants:
        with applied(mutant):
            pass
    caught = sum(map(is_caught, mutants))
    print(f"mutants: {caught} passed, {len(names) - caught} failed")
    sys.exit(caught != len(names))


if __name__ == "__main__":
    main()
