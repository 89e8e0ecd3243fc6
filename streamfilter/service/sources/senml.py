"""SenML packs (RFC 8428), whose records lean on those before them."""

import time
from typing import Any

from streamfilter.common.errors import Rejected, show

RELATIVE_BELOW = 2**28  # a smaller time counts from now


def resolved(pack: list[Any]) -> list[dict[str, Any]]:
    """Return records in order of time, each with `bn`, `name` (bn + n), `t` and `v` in full."""
    base: dict[str, Any] = {"bn": "", "bt": 0, "bv": 0}
    records, now = [], time.time()
    for record in pack:
        if type(record) is not dict:
            continue
        base |= {key: record[key] for key in base if key in record}
        try:
            name, t = base["bn"] + record.get("n", ""), base["bt"] + record.get("t", 0)
            value = (
                base["bv"] + record["v"] if "v" in record else record.get("vs", record.get("vb"))
            )
            t = t if t >= RELATIVE_BELOW else now + t
        except (TypeError, OverflowError):
            raise Rejected("bad_reading", f"{show(record)} is not a SenML record") from None
        records.append(record | {"bn": base["bn"], "name": name, "t": t, "v": value})
    return sorted(records, key=lambda record: record["t"])
