"""Commands on a camera's picture: its lens, and what preprocessing does to it."""

from argparse import Namespace

from casereel.cases import catalog
from casereel.schema.errors import UsageError, clock_text
from casereel.schema.profile import Profile
from casereel.store.drafts import drafting
from casereel_cli.fitting import writing_profile
from casereel_cli.places import out_of, profile_of, show_result, store_of
from casereel_cli.terminal import Terminal


def calibrate(arguments: Namespace) -> int:
    from casereel.remedies import optics

    with writing_profile(arguments) as written, Terminal() as terminal:
        profile = profile_of(arguments) or Profile()
        lens, found = optics.calibrate(arguments.video, arguments.board, terminal)
        written.append(profile.changed("preprocess", lens=lens))
    return show_result(arguments, found)


def preview(arguments: Namespace) -> int:
    from casereel.remedies import optics
    from casereel.video.probe import probe

    out_of(arguments, ".jpg", ".jpeg")
    steps = (profile_of(arguments) or Profile()).preprocess.over("")
    if arguments.video.exists() or arguments.video.suffix:
        parts = [(0.0, arguments.video, probe(arguments.video))]
    else:
        from casereel.review.reel import Reel

        with store_of(arguments) as store:
            reel = Reel.of(store, catalog.case_named(store, str(arguments.video))["key"])
        parts = [(part.offset_s, part.file.path, part.index) for part in reel.parts]
    whole_s = parts[-1][0] + parts[-1][2].duration_s
    if (time_s := whole_s / 2 if arguments.at is None else arguments.at) >= whole_s:
        raise UsageError(f"{arguments.video}: it ends at {clock_text(whole_s)}.")
    offset_s, path, index = [part for part in parts if part[0] <= time_s][-1]
    with drafting(arguments.out) as draft:
        draft.write_bytes(optics.preview(path, index, time_s - offset_s, steps))
    Terminal().note(f"Wrote {arguments.out}.")
    return 0
