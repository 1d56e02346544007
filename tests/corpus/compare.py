"""List the recorded compilations whose PTX or launch differs between two builds of `replay`."""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BATCH = 100  # files for one process
MOST_SAVED = 50

Results = dict[tuple[str, str], list[str]]
"""By file and target: the digests of the launch and of the PTX, or of an error and "refused"."""


def replay(program: Path, files: list[Path]) -> Results:
    done = subprocess.run([program, *files], stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode < 0 and len(files) > 1:
        return {key: value for file in files for key, value in replay(program, [file]).items()}
    if done.returncode:
        sys.exit(f"{program} failed with status {done.returncode} on {files[0] if len(files) == 1 else 'the corpus'}")
    rows = (line.split("\t") for line in done.stdout.splitlines())
    return {(file, target): digests for file, target, *digests in rows}


def replay_all(program: Path, files: list[Path]) -> Results:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        parts = pool.map(lambda first: replay(program, files[first : first + BATCH]), range(0, len(files), BATCH))
        return {key: value for part in parts for key, value in part.items()}


def difference(old: list[str], new: list[str]) -> str:
    if "refused" in (old[1], new[1]):
        return {old[1]: "now compiles", new[1]: "now refused"}["refused"] if old[1] != new[1] else "another error"
    return " and ".join(what for what, a, b in zip(("launch", "PTX"), old, new, strict=True) if a != b)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("old", type=Path)
    parser.add_argument("new", type=Path)
    parser.add_argument("--save", type=Path, help=f"a folder for both texts of the first {MOST_SAVED} that differ")
    options = parser.parse_args()
    files = sorted(options.corpus.rglob("*.ir"))
    if not files:
        parser.error(f"{options.corpus} holds no recorded compilation")
    os.environ["MALLOC_TOP_PAD_"] = str(1 << 28)  # or giving each arena back to the system takes half of the time
    old, new = replay_all(options.old, files), replay_all(options.new, files)
    changed = [key for key in old if old[key] != new[key]]
    for file, target in changed:
        print(f"{file} {target}: {difference(old[file, target], new[file, target])}")
    for file in list(dict.fromkeys(file for file, _ in changed))[: MOST_SAVED if options.save else 0]:
        for side in ("old", "new"):
            path = options.save / side / Path(file).with_suffix(".ptx").name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(subprocess.check_output([getattr(options, side), "--text", file]))
    refused = sum(old[key] == digests and digests[1] == "refused" for key, digests in new.items())
    print(f"{len(changed)} of {len(new)} compilations differ; both sides refuse {refused}")
    if changed and options.save:
        print(f"see: diff -ru {options.save}/old {options.save}/new")
    return bool(changed)


if __name__ == "__main__":
    sys.exit(main())
