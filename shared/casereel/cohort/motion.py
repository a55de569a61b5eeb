"""Motion over cases. A faster grid finds a longer path, so only cases sampled alike are compared."""

from pydantic import Field

from casereel.cohort import estimates
from casereel.cohort.details import Table
from casereel.cohort.estimates import Summary
from casereel.cohort.selection import Grouping, Heading, groups
from casereel.cohort.snapshot import Snapshot

CAVEAT = "Motion is in the picture's pixels, so a moving camera adds to it."
# Rates within about 10% are alike: a grid on keyframes is never exactly even.
_TRACKS = Table(
    source="run_motion",
    keys=("class_name", "point", "picture", "round(ln(sample_hz) / ln(1.2))"),
    figures=("sample_hz", "path_px", "speed_px_s", "100 * still_s / tracked_s"),
)


class MotionSummary(Heading):
    class_name: str
    point: str = Field(description="`box` for its centre, or a keypoint")
    picture: str | None = Field(description="Its size. Imported detections do not give it.")
    sample_hz: float = Field(description="Grid frames a second")
    path_px: Summary
    speed_px_s: Summary
    still_pct: Summary = Field(description="Of the time that it was tracked")
    caveat: str = CAVEAT


def summarise_motion(cases: Snapshot, wanted: Grouping) -> list[MotionSummary]:
    found = []
    for group in groups(cases, wanted):
        alike = dict(cases.lines(_TRACKS).by_key(group.rows))
        for key in sorted(alike, key=lambda own: (own[0], len(own[1]), own[1], own[2] or "", own[3])):
            (class_name, point, picture, _), (rate_hz, *figures) = key, alike[key]
            path, speed, still = (Summary(**estimates.summary(values)) for values in figures)
            found.append(
                MotionSummary(
                    **group.heading(len(rate_hz)),
                    class_name=class_name,
                    point=point,
                    picture=picture,
                    sample_hz=round(rate_hz.mean(), 2),
                    path_px=path,
                    speed_px_s=speed,
                    still_pct=still,
                )
            )
    return found
