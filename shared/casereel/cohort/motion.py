"""Motion over cases. A faster grid finds a longer path, so only cases sampled alike are compared."""

import json
from collections import defaultdict

import numpy as np
from pydantic import Field

from casereel.cohort import estimates
from casereel.cohort.estimates import Summary
from casereel.cohort.selection import Grouping, Heading, groups
from casereel.cohort.snapshot import Snapshot
from casereel.store.store import Store

CAVEAT = "Motion is in the picture's pixels, so a moving camera adds to it."
# Rates within about 10% are alike: a grid on keyframes is never exactly even.
_QUERY = """SELECT class_name, point, picture, round(ln(sample_hz) / ln(1.2)) AS band,
                   sample_hz, path_px, speed_px_s, 100 * still_s / tracked_s
            FROM run_motion WHERE run IN (SELECT value FROM json_each(?))"""


class MotionSummary(Heading):
    class_name: str
    point: str = Field(description="`box` for its centre, or a keypoint")
    picture: str | None = Field(description="Its size. Imported detections do not give it.")
    sample_hz: float = Field(description="Grid frames a second")
    path_px: Summary
    speed_px_s: Summary
    still_pct: Summary = Field(description="Of the time that it was tracked")
    caveat: str = CAVEAT


def summarise_motion(store: Store, cases: Snapshot, wanted: Grouping) -> list[MotionSummary]:
    found = []
    for group in groups(cases, wanted):
        alike = defaultdict[tuple[str, str, str | None, float], list[tuple[float, ...]]](list)
        for row in store.rows(_QUERY, json.dumps(cases.runs[group.rows].tolist())):
            alike[row[:4]].append(row[4:])
        for key in sorted(alike, key=lambda own: (own[0], len(own[1]), own[1], own[2] or "", own[3])):
            (class_name, point, picture, _), (rate_hz, *figures) = key, np.array(alike[key], float).T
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
