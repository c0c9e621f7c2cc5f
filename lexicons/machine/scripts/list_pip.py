# Prints what is installed, and whether it meets the requirements in a file and in the arguments. It fetches nothing.
import hashlib
import json
import os
import pwd
import re
import sys
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

Requirement = import_module("pip._vendor.packaging.requirements").Requirement
installed: "dict[str, metadata.Distribution]" = {}
needed: "set[str]" = set()
unchecked: "list[str]" = []
rejected: "dict[str, str]" = {}
path, no_deps, *named = sys.argv[1:]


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
    if not package:
        return False
    if it.specifier and not it.specifier.contains(package.version, prereleases=True):
        if not seen:
            rejected[key(it.name)] = package.version
        return False
    if no_deps or str(it) in seen:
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


def is_checkable(line: str) -> bool:
    if line.startswith("-"):
        return not re.match(r"-[erc]|--(editable|requirement|constraint)", line)
    try:
        Requirement(line)
    except ValueError:
        # A path, or a mistake that pip will name.
        return False
    return not re.match(r"[^;]*(/|\.whl|\.tar\.gz)", line)


def judge(lines: "list[str]") -> "dict[str, bool]":
    unchecked.extend(line for line in lines if not is_checkable(line))
    met: dict[str, bool] = {}
    for it in parse([line for line in lines if not re.search(r"^[^@]*\.(whl|tar\.gz)$", line)], set()):
        met[key(it.name)] = is_met(it, set()) and met.get(key(it.name), True)
    return met


for package in metadata.distributions():
    installed.setdefault(key(package.metadata["Name"] or ""), package)
for line in named:
    Requirement(line)
if sys.prefix != sys.base_prefix:
    site = [os.path.realpath(sys.prefix), "", ""]
else:
    site = ["", os.path.realpath(sys.executable), pwd.getpwuid(os.getuid()).pw_name]
answer = {
    "site": site,
    "named": judge(named),
    "listed": (judge(read(Path(path))) if Path(path).exists() else None) if path else {},
    "installed": {name: package.version for name, package in installed.items()},
    "requires": {name: [key(it.name) for it in parse(p.requires or [], set())] for name, p in installed.items()},
    "rejected": rejected,
    "needed": sorted(needed),
    "unchecked": hashlib.sha256(str(unchecked).encode()).hexdigest() if unchecked else None,
}
print(json.dumps(answer))
