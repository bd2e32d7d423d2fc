"""The commands that start the contenders, which are kept for a race that may not build."""

import json
import sys
from dataclasses import asdict, dataclass

from contenders import Contender
from install import git
from workload import ROOT

PROGRAMS_FILE = ROOT / "target/race-programs.json"


def revision() -> str:
    """Says which gemmnet is in the checkout."""
    if not (ROOT / ".git").exists():
        return "from outside git"
    changes = git("status", "--porcelain", "src", "build.rs", "Cargo.toml", "Cargo.lock")
    return f"commit {git('rev-parse', '--short', 'HEAD')}{' with changes' if changes else ''}"


@dataclass(frozen=True)
class Programs:
    # This says which gemmnet was built.
    revision: str
    commands: dict[str, list[str]]


def build(contenders: list[Contender]) -> Programs:
    programs = Programs(revision(), {each.name: each.prepare() for each in contenders})
    PROGRAMS_FILE.parent.mkdir(exist_ok=True)
    PROGRAMS_FILE.write_text(json.dumps(asdict(programs)))
    return programs


def last_built(contenders: list[Contender]) -> Programs:
    if not PROGRAMS_FILE.exists():
        sys.exit("Nothing has been built yet. Run the race with --build first.")
    programs = Programs(**json.loads(PROGRAMS_FILE.read_text()))
    if missing := {each.name for each in contenders} - programs.commands.keys():
        sys.exit(f"The last build left out {', '.join(sorted(missing))}. Run --build with them.")
    return programs
