"""The largest data that is accepted."""

from wgpnn_fast.errors import InputError

LIMITS = {"events": 50_000_000, "entities": 5_000_000, "relations": 50_000, "time steps": 10_000_000}


def check_limit(kind: str, count: float, advice: str) -> None:
    """Refuses more of a kind than its limit. Call it before the memory is taken."""
    if count > LIMITS[kind]:
        raise InputError(f"The data has {count:,.0f} {kind}, and the limit is {LIMITS[kind]:,}. {advice}")
