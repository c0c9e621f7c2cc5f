"""A Lectern policy that holds or denies a plan which raises the monthly bill too far."""

from __future__ import annotations

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]


class UnknownCostError(Exception):
    """The plan does not say enough to price it."""


def price(prices: Json, resource: Json, side: str) -> float:
    """What one Terraform resource costs a month, `before` or `after` its change."""
    rule, values = prices.get(resource["type"]), resource["change"][side]
    if rule is None or values is None or resource["mode"] != "managed":
        return 0.0
    monthly = rule["monthly"].get(str(values.get(rule["by"])))
    if monthly is None:
        raise UnknownCostError(f"no price for the {rule['by']} of {resource['address']}")
    return float(monthly)


def increase(plan: Json, exports: Path, prices: Json) -> float:
    """What the plan adds to the monthly bill, over all of its Terraform roots."""
    total = 0.0
    for change in plan["changes"]:
        if change["kind"] != "terraform.root" or change["action"] in ("forget", "move"):
            continue
        export = exports / f"{change['address']}.plan.json"
        if change["action"] == "deferred" or not export.exists():
            raise UnknownCostError(f"{change['address']} has no Terraform plan yet")
        for resource in json.loads(export.read_bytes()).get("resource_changes", []):
            # A resource that Terraform forgets goes on costing what it did.
            if resource["change"]["actions"] not in (["no-op"], ["forget"]):
                total += price(prices, resource, "after") - price(prices, resource, "before")
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prices", type=Path, required=True)
    parser.add_argument("--hold-above", type=float, required=True)
    parser.add_argument("--deny-above", type=float, default=float("inf"))
    args = parser.parse_args()
    plan, prices = json.load(sys.stdin.buffer), json.loads(args.prices.read_bytes())
    try:
        total = increase(plan, Path(os.environ["LECTERN_EXPORT_DIR"]), prices)
    except UnknownCostError as reason:
        print(f"hold {reason}")
        return
    decision = "deny" if total > args.deny_above else "hold" if total > args.hold_above else "allow"
    print(f"{decision} {total:+.2f} a month")


if __name__ == "__main__":
    main()
