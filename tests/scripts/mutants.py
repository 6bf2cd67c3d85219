"""Break each rule of the protocol in a copy of the tree, and see the simulation catch it.

A build takes longer than most mutants survive. So they share one build, in which a function has a
version for each mutant that changes it, and a variable chooses.

Usage: mutants.py [--record] [NAME ...]

A mutant that a search catches has the seed that did so in mutants.toml, and only that schedule is
run. If it misses, the search is made again, and `--record` stores the seed that it finds.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIST = ROOT / "tests" / "simulation" / "mutants.toml"
COPY = ROOT / "target" / "mutant"
# A mutant's file is named from the `src` of one of these, after the crate's key and a colon. Most
# are the runtime's, which needs no key.
CRATES = {
    "": COPY / "shared" / "runtime",
    "core": COPY / "shared" / "core",
    "cli": COPY / "infra" / "cli",
}
# A run stops at its first broken promise, so only a survivor pays for all of these.
SCHEDULES = os.environ.get("SCHEDULES", "20000")
# As rustfmt lays it out. One that returns `impl` is left out, since its versions need one type.
FUNCTION = re.compile(
    r"^(?P<indent> *)(?:pub\S* )?(?:async )?fn (?:(?!-> impl)[^;])*?\{\n"
    r"(?P<body>.*?)^(?P=indent)\}$",
    re.MULTILINE | re.DOTALL,
)
SWITCH = """
static MUTANT: std::sync::LazyLock<String> =
    std::sync::LazyLock::new(|| std::env::var("MUTANT").unwrap());
"""

Files = dict[Path, str]


@dataclass
class Mutant:
    name: str
    breaks: list[str]
    edits: list[dict[str, str]]
    test: str = "seeded::plain"
    seed: int | None = None


def mutated(mutant: Mutant) -> Files:
    """White space in an edit's old text matches any, so reformatting does no harm."""
    files: Files = {}
    for edit in mutant.edits:
        crate, _, file = edit["file"].rpartition(":")
        path = CRATES[crate] / "src" / file
        pattern = r"\s*".join(map(re.escape, edit["old"].split()))
        around = re.split(pattern, files.get(path) or path.read_text())
        if (count := len(around) - 1) != 1:
            sys.exit(f"{edit['file']} holds {edit['old']!r} {count} times: update mutants.toml")
        files[path] = edit["new"].join(around)
    if not changes_only_bodies(files):
        sys.exit(f"{mutant.name} edits something outside a function's body: update mutants.toml")
    return files


def bodies(text: str) -> list[str]:
    return [function["body"] for function in FUNCTION.finditer(text)]


def with_bodies(text: str, new: list[str]) -> str:
    for function, body in reversed(list(zip(FUNCTION.finditer(text), new, strict=False))):
        text = text[: function.start("body")] + body + text[function.end("body") :]
    return text


def changes_only_bodies(files: Files) -> bool:
    return all(with_bodies(path.read_text(), bodies(text)) == text for path, text in files.items())


def combined(mutants: dict[str, Files]) -> Files:
    def choice(original: str, versions: dict[str, str]) -> str:
        arms = "".join(f'"{name}" => {{{it}}}' for name, it in versions.items() if it != original)
        return f"match crate::MUTANT.as_str() {{{arms} _ => {{{original}}}}}" if arms else original

    roots = [crate / "src" / "lib.rs" for crate in CRATES.values()]
    files = {root: f"#![allow(warnings)]\n{root.read_text()}{SWITCH}" for root in roots}
    for path in set().union(*mutants.values()):
        text = path.read_text()
        versions = {name: bodies(it[path]) for name, it in mutants.items() if path in it}
        choices = [
            choice(body, {name: it[at] for name, it in versions.items()})
            for at, body in enumerate(bodies(text))
        ]
        files[path] = with_bodies(text, choices)
    return files


def build_simulation(files: Files) -> str:
    """Returns the executable's path."""
    for path, text in files.items():
        path.write_text(text)
    # Cargo knows a built library by its features, and not by where its workspace is. Without one of
    # its own, the mutated library would take the place of the checkout's.
    for crate in CRATES.values():
        with (crate / "Cargo.toml").open("a") as manifest:
            manifest.write('[features]\ndefault = ["mutants"]\nmutants = []\n')
    command = ["cargo", "test", "--config", "profile.dev.debug=false", "--locked", "--workspace"]
    command += ["--test", "simulation", "--no-run", "--message-format", "json-render-diagnostics"]
    variables = os.environ | {"CARGO_TARGET_DIR": str(ROOT / "target")}
    run = subprocess.run(
        command, cwd=COPY, env=variables, capture_output=True, text=True, check=False
    )
    if run.returncode:
        sys.exit(run.stderr)
    messages = map(json.loads, run.stdout.splitlines())
    return str(next(it["executable"] for it in messages if it.get("executable")))


def broken_promise(simulation: str, mutant: Mutant, **settings: str) -> re.Match[str] | None:
    variables = os.environ | {
        "MUTANT": mutant.name,
        # A function that has many versions has the stack frame of them all.
        "RUST_MIN_STACK": str(64 << 20),
        "SCHEDULES": SCHEDULES,
        **settings,
    }
    command = [simulation, mutant.test, "--nocapture"]
    run = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    if "test result" not in run.stdout:
        sys.exit(run.stderr)
    if "running 0 tests" in run.stdout:
        sys.exit(f"{mutant.name} names no test of the simulation: update mutants.toml")
    return re.search(r"broken promise: ((.+?):.*)\nin (.*)", run.stdout + run.stderr)


def hunt(simulation: str, mutant: Mutant) -> tuple[bool, int | None]:
    """Returns whether it was caught as it should be, and the seed if a search had to find one."""
    began = time.monotonic()
    stored = mutant.seed is not None and broken_promise(simulation, mutant, SEED=str(mutant.seed))
    is_stored_right = stored and stored[2] in mutant.breaks
    found = stored if stored and is_stored_right else broken_promise(simulation, mutant)
    if not found:
        print(f"SURVIVED  {mutant.name}", flush=True)
        return False, None
    seed = found[3].removeprefix("SEED=") if found[3].startswith("SEED=") else None
    # A search can go past the seeds that the simulation's own tests try, and meet a fault of the product's.
    if seed and broken_promise(simulation, mutant, SEED=seed, MUTANT="none"):
        print(f"UNPROVEN  {mutant.name}: seed {seed} breaks a promise without it", flush=True)
        return False, None
    expected = found[2] in mutant.breaks
    verdict = "caught" if expected else "MISREAD"
    took = time.monotonic() - began
    print(f"{verdict:8} {took:5.1f} s  {mutant.name}: {found[1]} ({found[3]})", flush=True)
    return expected, int(seed) if seed and expected and found is not stored else None


def record(seeds: dict[str, int]) -> None:
    text = LIST.read_text()
    for name, seed in seeds.items():
        head = rf"(?m)^(\[{re.escape(name)}\]\n(?:(?:breaks|test) = .*\n)+)(?:seed = .*\n)?"
        text = re.sub(head, rf"\g<1>seed = {seed}\n", text)
    LIST.write_text(text)


def copy_the_tree() -> None:
    shutil.rmtree(COPY, ignore_errors=True)
    skipped = shutil.ignore_patterns("node_modules")
    COPY.mkdir(parents=True)
    for name in ("Cargo.toml", "Cargo.lock", "README.md", "template.yaml"):
        shutil.copy(ROOT / name, COPY)
    for name in ("functions", "infra", "shared", "tests"):
        shutil.copytree(ROOT / name, COPY / name, ignore=skipped, copy_function=shutil.copy)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*")
    parser.add_argument("--record", action="store_true")
    options, listed = parser.parse_args(), tomllib.loads(LIST.read_text())
    names = options.names or list(listed)
    if unknown := set(names) - set(listed):
        sys.exit(f"no mutant is named {', '.join(unknown)}; there are {', '.join(listed)}")
    copy_the_tree()
    mutants = [Mutant(name, **listed[name]) for name in names]
    simulation = build_simulation(combined({it.name: mutated(it) for it in mutants}))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda mutant: hunt(simulation, mutant), mutants))
    seeds = {name: seed for name, (_, seed) in zip(names, results, strict=True) if seed is not None}
    if options.record:
        record(seeds)
    elif seeds:
        print(f"{len(seeds)} had to be searched for: store their seeds with --record")
    caught = sum(is_caught for is_caught, _ in results)
    print(f"mutants: {caught} passed, {len(mutants) - caught} failed")
    sys.exit(caught != len(mutants))


if __name__ == "__main__":
    main()
