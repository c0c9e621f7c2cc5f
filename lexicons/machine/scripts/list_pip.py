# Prints what is installed, and whether it meets the requirements in a file and in the arguments. It fetches nothing.
import hashlib
import json
import re
import sys
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

Requirement = import_module("pip._vendor.packaging.requirements").Requirement
installed: "dict[str, metadata.Distribution]" = {}
needed: "set[str]" = set()
unchecked: "list[str]" = []


def key(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def parse(lines: "list[str]", extras: "set[str]") -> "list[Any]":
    found = []
    for line in lines:
        try:
            it = Requirement(line)
        except ValueError:
            continue
        if not it.marker or any(it.marker.evaluate({"extra": extra}) for extra in {"", *extras}):
            found.append(it)
    return found


def is_met(it: Any, seen: "set[str]") -> bool:
    package = installed.get(key(it.name))
    needed.add(key(it.name))
    if not package or (it.specifier and not it.specifier.contains(package.version, prereleases=True)):
        return False
    if str(it) in seen:
        return True
    seen.add(str(it))
    return all([is_met(other, seen) for other in parse(package.requires or [], it.extras)])


def read(file: Path) -> "list[str]":
    data, lines = file.read_bytes(), []
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    for line in re.sub(r"\\\r?\n", "", text).splitlines():
        line = re.sub(r"(^|\s)#.*|\s--(hash|config-settings)\b.*", "", line).strip()
        other = re.fullmatch(r"(-r|-c|--requirement|--constraint)[ =]*([^:]+)", line)
        if other and other[1] in ("-r", "--requirement"):
            lines += read(file.parent / other[2])
        elif other:
            unchecked.extend(read(file.parent / other[2]))
        elif line:
            lines.append(line)
    return lines


def judge(lines: "list[str]") -> "dict[str, bool]":
    unchecked.extend(line for line in lines if re.match(r"-e|--editable|(?!-)[^;]*(/|\.whl|\.tar\.gz)|\.", line))
    met: dict[str, bool] = {}
    for it in parse([line for line in lines if not re.search(r"^[^@]*\.(whl|tar\.gz)$", line)], set()):
        met[key(it.name)] = is_met(it, set()) and met.get(key(it.name), True)
    return met


for package in metadata.distributions():
    installed.setdefault(key(package.metadata["Name"] or ""), package)
path, *named = sys.argv[1:]
for line in named:
    Requirement(line)
answer = {
    "named": judge(named),
    "listed": (judge(read(Path(path))) if Path(path).exists() else None) if path else {},
    "installed": {name: package.version for name, package in installed.items()},
    "requires": {name: [key(it.name) for it in parse(p.requires or [], set())] for name, p in installed.items()},
    "needed": sorted(needed),
    "unchecked": hashlib.sha256(str(unchecked).encode()).hexdigest() if unchecked else None,
}
print(json.dumps(answer))
