"""The command line of phases and steps."""

from argparse import ArgumentParser, ArgumentTypeError

from casereel.schema import defaults
from casereel_cli.options import Commands, add_cluster, add_command, add_group, add_names, add_seed, as_number, as_path


def add(commands: Commands) -> None:
    _backbones(add_group(commands, "backbone", "the networks that turn pictures into features for phases"))
    phases = add_group(commands, "phases", "train a model of phases and steps, or smooth another's")
    train = add_command(phases, "train", "learn from the cases whose phases are reviewed", "phasing.train")
    _add_learning(train, "phases")
    _add_recipe(train)
    train.add_argument("--steps-by-procedure", action="store_true", help="add a step model for each procedure")
    add_command(phases, "list", "the store's phase models", "phases_desk.list_models")
    smooth = add_command(phases, "smooth", "decode a model's phases by their order and length", "phase_files.smooth")
    smooth.add_argument("predicted", type=as_path, metavar="DIR", help="the predictions, a file for each video")
    _add_folders(
        smooth,
        {
            "--fit-truth": "true phases of other videos",
            "--fit-predicted": "the same model's predictions for those",
            "--out": "gets files of the same names and form",
        },
    )
    _study(add_command(commands, "study", "find out whether phases carry over to another centre", "phasing.study"))


def add_evaluation(evaluate: Commands) -> None:
    phases = add_command(evaluate, "phases", "score phases or steps, or compare two raters", "phase_files.evaluate")
    _add_folders(phases, {"--truth": "a file for each video", "--predicted": "a model's, or a second rater's"})
    phases.add_argument("--by", type=str.lower, choices=("video", "class"), help="a row for each")


def add_import(imports: Commands) -> None:
    command = add_command(
        imports, "phases", "reviewed phases and steps, a file for each case", "phases_desk.import_phases"
    )
    command.add_argument("paths", nargs="+", type=as_path, metavar="FILE", help="files, or folders of them")
    command.add_argument("--partial", action="store_true", help="take files that label under half of their case")
    _add_reading(command)


def add_phases(command: ArgumentParser, default: str = "each case's last") -> None:
    meaning = f"a phase model, or a workflow to label by; default: {default}"
    command.add_argument("--phases", metavar="MODEL|WORKFLOW|off", help=meaning)


def _backbones(backbones: Commands) -> None:
    fetch = add_command(
        backbones, "fetch", f"download facebook/{defaults.BACKBONE}, of 88 MB", "phasing.fetch_backbone"
    )
    fetch.add_argument(
        "--mirror", default=defaults.BACKBONE_URL, metavar="URL", help=f"default: {defaults.BACKBONE_URL}"
    )
    add = add_command(backbones, "add", "add a DINOv3 or DINOv2 that you have", "phasing.add_backbone")
    add.add_argument("folder", type=as_path, metavar="FOLDER", help="with config.json and model.safetensors")
    add.add_argument("--name", help="default: the folder's")
    add_command(backbones, "list", "the store's backbones", "phasing.list_backbones")
    tune = add_command(backbones, "tune", "fine-tune one on reviewed phases", "phasing.tune_backbone")
    _add_learning(tune, "tuned")
    for name, usual, most, meaning in (
        ("frames", defaults.TUNING_FRAMES, 100_000, "to learn from"),
        ("epochs", defaults.TUNING_EPOCHS, 1000, "passes over them"),
        ("blocks", defaults.TUNED_BLOCKS, 100, "that learn, from the last"),
    ):
        tune.add_argument(
            f"--{name}", type=as_number(1, most), default=usual, metavar="N", help=f"{meaning}; default: {usual}"
        )


def _study(study: ArgumentParser) -> None:
    study.add_argument("--out", required=True, type=as_path, metavar="FILE.html")
    study.add_argument(
        "--labels", type=as_path, metavar="DIR", help="in place of the store's; a folder in it is a centre"
    )
    features = study.add_mutually_exclusive_group()
    features.add_argument("--features", type=as_path, metavar="DIR", help="with --labels: NAME.npy, a row a second")
    features.add_argument(
        "--simulate", type=_as_share, metavar="SHIFT", help="or made up, with a shift from 0 to 1 between centres"
    )
    study.add_argument(
        "--cases", type=as_path, metavar="SHEET", help="with --labels: each one's centre, procedure and split"
    )
    _add_reading(study, has_level=False)
    _add_backbone(study)
    _add_recipe(study)
    study.add_argument(
        "--every", type=as_number(1, 60), default=1, metavar="SECONDS", help="between samples; default: 1"
    )
    usual = defaults.STUDY_FOLDS
    study.add_argument("--folds", type=as_number(2, 20), default=usual, metavar="N", help=f"default: {usual}")
    study.add_argument("--shuffle-labels", action="store_true", help="a negative control, which should score as chance")
    study.set_defaults(ray="local")


def _add_learning(command: ArgumentParser, name: str) -> None:
    command.add_argument("cases", nargs="*", metavar="CASE", help="default: all that have reviewed phases")
    command.add_argument("--name", default=name, help=f"default: {name}")
    command.add_argument("--workflow", type=as_path, metavar="FILE.toml", help="default: the cases' own")
    held = command.add_mutually_exclusive_group()
    add_names(held, "--test", "cases to hold out; default: a fifth", "CASE")  # type: ignore[arg-type]
    held.add_argument("--no-test", dest="test", action="store_const", const=[], help="learn from them all")
    _add_backbone(command)


def _add_backbone(command: ArgumentParser) -> None:
    command.add_argument("--backbone", metavar="NAME", help="default: the store's latest")
    add_seed(command)
    add_cluster(command)


def _add_recipe(command: ArgumentParser) -> None:
    command.add_argument("--instruments", action="store_true", help="add the detected instruments to the features")
    command.add_argument("--causal", action="store_true", help="see only the past, as in a live operation")
    usual = defaults.PHASE_UPDATES
    command.add_argument(
        "--updates", type=as_number(1, 10**6), default=usual, metavar="N", help=f"each on one video; default: {usual}"
    )


def _add_folders(command: ArgumentParser, folders: dict[str, str]) -> None:
    for option, meaning in folders.items():
        command.add_argument(option, required=True, type=as_path, metavar="DIR", help=meaning)
    _add_reading(command)


def _add_reading(command: ArgumentParser, *, has_level: bool = True) -> None:
    if has_level:
        command.add_argument(
            "--level", type=str.lower, choices=("phase", "step"), default="phase", help="default: phase"
        )
    shipped = "or cholecystectomy, gastric-bypass or colorectal; default: as the labels' names tell"
    command.add_argument("--workflow", type=as_path, metavar="FILE.toml", help=shipped)
    usual = f"of files that count frames; default: {defaults.PHASE_FILE_FPS}"
    command.add_argument("--fps", type=_as_rate, default=defaults.PHASE_FILE_FPS, metavar="N", help=usual)


def _as_rate(text: str) -> float:
    if not 0.01 <= (rate := float(text.replace(",", "."))) <= 1000:
        raise ArgumentTypeError(f"{text!r} is not a frame rate, such as 25 or 29.97")
    return rate


def _as_share(text: str) -> float:
    if not 0 <= (share := float(text.replace(",", "."))) <= 1:
        raise ArgumentTypeError(f"{text!r} is not a number from 0 to 1")
    return share
