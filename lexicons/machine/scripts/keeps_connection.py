# Follows a new connection like the one that this runs under through ufw's rules, and fails unless it gets through.
# Standard input has the user's rules as a change would leave them. A match that is not understood counts against it.
import os
import re
import shlex
import subprocess
import sys
from ipaddress import ip_address, ip_network
from pathlib import Path


def connection() -> "list[str]":
    # sudo drops the variable, so it is taken from the nearest process that has it.
    pid = str(os.getpid())
    while pid not in ("0", "1"):
        status = Path(f"/proc/{pid}/status").read_text(errors="replace")
        if re.match(r"Name:\s(sshd|dropbear)", status):
            sys.exit("cannot tell which address and port the SSH connection uses")
        for pair in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
            if pair.startswith(b"SSH_CONNECTION="):
                return pair[15:].decode().split()
        pid = re.findall(r"\nPPid:\s(\d+)", status)[0]
    sys.exit()


def matches(option: str, value: str, packet: "dict[str, str]") -> "bool | None":
    own = packet.get(option.rstrip("s") if "port" in option else option)
    if not own:
        return None
    if option in ("-s", "-d"):
        return any(ip_address(own) in ip_network(net, False) for net in value.split(","))
    if "port" in option:
        if not re.fullmatch(r"\d+([:,]\d+)*", value):
            return None
        return any(int(span.split(":")[0]) <= int(own) <= int(span.split(":")[-1]) for span in value.split(","))
    return own.startswith(value[:-1]) if value.endswith("+") else bool({own, "all"} & set(value.split(",")))


def verdicts(chain: str, packet: "dict[str, str]") -> "set[str]":
    """All that may become of the packet. RETURN is among them if it may leave the chain undecided."""
    found: set[str] = set()
    for words in chains.get(chain, []):
        # A rate limit lets the first logins through.
        if "-j" not in words or "--hitcount" in words:
            continue
        target, results = words[words.index("-j") + 1], []
        for at, option in enumerate(words):
            before, value = words[at - 1], "".join(words[at + 1 : at + 2])
            if option[:1] == "-" and option not in ("-j", "-m", "--comment", "--reject-with") and before != "--comment":
                result = matches(option, value, packet)
                results.append(None if result is None else result != (before == "!"))
        if False in results or target == "LOG":
            continue
        after = {target} if target.isupper() else {"" if it == "RETURN" else it for it in verdicts(target, packet)}
        found |= after - {""}
        if None not in results and "" not in after:
            return found
    return found | {"RETURN"}


text = Path("/etc/default/ufw").read_text() + "\n" + Path("/etc/ufw/ufw.conf").read_text()
settings = {name: value.lower() for name, value in re.findall(r"(?m)^(\w+)=\W?(\w+)", text)}
enabled, incoming, outgoing = sys.argv[1:]
if (enabled or settings.get("ENABLED")) != "yes":
    sys.exit()
client, _, server, port = connection()
client, server = (re.sub(r"^::ffff:(?=.*\.)", "", address) for address in (client, server))
client, _, device = client.partition("%")
server, six = server.partition("%")[0], "6" * (":" in client)
if not device:
    route = subprocess.getoutput(f"ip route get {ip_address(client)} from {ip_address(server)}")
    device = "".join(re.findall(r" dev (\S+)", route)[:1])

changed = [rules for rules in sys.stdin.read().split("*filter") if f":ufw{six}-user-input" in rules]
before, user, after = (Path(f"/etc/ufw/{name}{six}.rules").read_text() for name in ("before", "user", "after"))
chains: "dict[str, list[list[str]]]" = {}
for verb, chain, rule in re.findall(
    r"(?m)^\s*-([AI]) (ufw\S+) (.*)", "\n".join([before, (changed or [user])[-1], after])
):
    rules = chains.setdefault(chain, [])
    rules.insert(len(rules) * (verb == "A"), shlex.split(rule))

request = {"-s": client, "-d": server, "--dport": port, "-i": device, "--ctstate": "NEW", "--dst-type": "LOCAL"}
reply = {"-s": server, "-d": client, "--sport": port, "-o": device, "--ctstate": "ESTABLISHED"}
for way, policy, packet in ("input", incoming, request), ("output", outgoing, reply):
    packet.update({"-p": "tcp", "--state": packet["--ctstate"], "--rt-type": "none"})
    is_open = (policy or settings[f"DEFAULT_{way.upper()}_POLICY"]) in ("allow", "accept")
    steps = [f"ufw{six}-{name}-{way}" for name in ("before", "user", "after")] + ["ACCEPT" if is_open else "DROP"]
    # Told to do without IPv6, ufw drops all of it.
    if six and settings.get("IPV6") != "yes" and device != "lo":
        steps = ["DROP"]
    chains[way] = [["-j", step] for step in steps]
    if verdicts(way, packet) != {"ACCEPT"}:
        sys.exit(
            f"this would cut off Lectern's own connection, from {client} to port {port} of {server}\n"
            "hint: keep a `ufw_rule` that allows it, before any that denies it, and name that rule in `depends_on`"
        )
