"""What a pack or a merge reports."""

from dataclasses import dataclass

from ..._base.escaping import printable


@dataclass(frozen=True)
class Summary:
    """Counts are of what this call added. `labels` are all the dataset's class names."""

    location: str
    clips: int
    seconds: float
    shards: int
    size: int
    labels: tuple[str, ...]
    skipped: int
    rejected_file: str | None
    present: int = 0  # Clips that an append passed over, since the dataset had them already.

    def __str__(self) -> str:
        names = ", ".join(self.labels[:10]) + (", ..." if len(self.labels) > 10 else "")
        lines = [
            f"Packed {self.location}",
            f"  clips    {self.clips:,}",
            f"  hours    {self.seconds / 3600:,.2f} ({self.seconds:,.1f} s)",
            f"  shards   {self.shards:,} ({self.size / 1e6:,.1f} MB)",
            f"  labels   {len(self.labels):,}" + (f" ({names})" if names else ""),
            f"  skipped  {self.skipped:,}"
            + (f" (listed in {self.rejected_file})" if self.rejected_file else ""),
            *[f"  present  {self.present:,} (in the dataset already)"] * bool(self.present),
        ]
        return "\n".join(map(printable, lines))
