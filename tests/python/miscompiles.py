"""Legal PTX that ptxas is known to assemble wrongly. The simulator runs it right, so only its text can show it."""

import re


def require_none(ptx):
    """ptxas 13.0 overwrites the registers of a wgmma's A, although the loop's next trip reads them again."""
    if "wgmma.mma_async" not in ptx:
        return
    lines = [line.strip() for line in ptx.splitlines()]
    labels = {line[:-1]: at for at, line in enumerate(lines) if line.endswith(":")}
    jumps = [(labels[jump[1]], at) for at, line in enumerate(lines) if (jump := re.search(r"\bbra\S* (\$\w+);", line))]
    written = [re.match(r"(?:@\S+ )?\S+ (\{.*?\}|%\w+)|", line)[1] or "" for line in lines]
    for at, line in enumerate(lines):
        fragment = re.match(r"wgmma\.mma_async\S* \{.*?\}, \{(.*?)\}", line)
        heads = [head for head, end in jumps if head < at < end] if fragment else None
        if heads and set(fragment[1].split(", ")) - set(re.findall(r"%\w+", " ".join(written[max(heads) : at]))):
            raise AssertionError(f"a wgmma's A comes from outside its trip:\n{line}")
