"""Break each rule of the protocol in a copy of the tree, and see the simulation catch it.

A build takes longer than most mutants survive. So they share one build, in which a function has a
version for each mutant that changes it, and a variable chooses.

Usage: mutants.py [NAME ...]
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COPY = ROOT / "target" / "mutant"
SOURCE = COPY / "shared" / "src"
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
    test: str = "seeded_schedules"
    seed: int | None = None


def mutated(mutant: Mutant) -> Files:
    """White space in an edit's old text matches any, so reformatting does no harm."""
    files: Files = {}
    for edit in mutant.edits:
        path = SOURCE / edit["file"]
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

    library = SOURCE / "lib.rs"
    files = {library: f"#![allow(warnings)]\n{library.read_text()}{SWITCH}"}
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
    # The profile differs from the checkout's own, so the two never share a built library.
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
    return re.search(r"broken promise: ((.+?):.*)\nin (.*)", run.stdout + run.stderr)


def is_caught(simulation: str, mutant: Mutant) -> bool:
    found = broken_promise(simulation, mutant, SEED=str(mutant.seed)) if mutant.seed else None
    found = found or broken_promise(simulation, mutant)
    if not found:
        print(f"SURVIVED  {mutant.name}", flush=True)
        return False
    expected = found[2] in mutant.breaks
    print(
        f"{'caught' if expected else 'MISREAD':8}  {mutant.name}: {found[1]} ({found[3]})",
        flush=True,
    )
    return expected


def copy_the_tree() -> None:
    shutil.rmtree(COPY, ignore_errors=True)
    skipped = shutil.ignore_patterns("node_modules")
    COPY.mkdir(parents=True)
    for name in ("Cargo.toml", "Cargo.lock", "README.md"):
        shutil.copy(ROOT / name, COPY)
    for name in ("functions", "infra", "shared", "tests"):
        shutil.copytree(ROOT / name, COPY / name, ignore=skipped, copy_function=shutil.copy)


def main() -> None:
    listed = tomllib.loads((ROOT / "tests" / "simulation" / "mutants.toml").read_text())
    names = sys.argv[1:] or list(listed)
    if unknown := set(names) - set(listed):
        sys.exit(f"no mutant is named {', '.join(unknown)}; there are {', '.join(listed)}")
    copy_the_tree()
    mutants = [Mutant(name, **listed[name]) for name in names]
    simulation = build_simulation(combined({it.name: mutated(it) for it in mutants}))
    caught = sum(is_caught(simulation, mutant) for mutant in mutants)
    print(f"mutants: {caught} passed, {len(mutants) - caught} failed")
    sys.exit(caught != len(mutants))


if __name__ == "__main__":
    main()
