"""What a pack or a merge reports."""

from dataclasses import dataclass

from ..._base.errors import SettingsError
from ..._base.escaping import printable


@dataclass(frozen=True)
class Summary:
    """What a call added. `labels` are all the dataset's class names. It also serves as the dataset's path."""

    location: str
    clips: int
    seconds: float
    shards: int
    size: int
    labels: tuple[str, ...]
    skipped: int
    rejected_file: str | None
    present: int = 0  # Clips that an append passed over, since the dataset had them already.

    def __fspath__(self) -> str:
        if not self.location:
            raise SettingsError(
                "A dry run packs nothing, so its summary names no dataset. Leave out dry_run."
            )
        return self.location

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
