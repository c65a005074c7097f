"""Printing a comparison."""


def report(
    work: str, ours: float, others: dict[str, tuple[float, float | None]], unit: str = "rows/s"
) -> None:
    """Prints batchwell's figure, then each other figure with the ratio and any target for it."""
    print(f"\n{work}\n  {'batchwell':46}{ours:>13,.0f} {unit}")
    for name, (theirs, target) in others.items():
        ratio = ours / theirs if unit == "rows/s" else theirs / ours
        verdict = (
            ""
            if target is None
            else f"  target {target:g}x: {'met' if ratio >= target else 'MISSED'}"
        )
        print(f"  {name:46}{theirs:>13,.0f} {unit}{ratio:>10.2f}x{verdict}", flush=True)
