"""Where each object lies. Keys hold no file names, because those often hold patients' names."""


def model(model_id: str) -> str:
    return f"models/{model_id}"


def checkpoint(model_id: str) -> str:
    return f"{model(model_id)}/checkpoint.pt"


def card(model_id: str) -> str:
    return f"{model(model_id)}/card.json"


def converted(model_id: str, precision: str) -> str:
    return f"{model(model_id)}/openvino-{'int8' if precision == 'int8' else 'float'}.zip"


def gpu_trial(model_id: str, conditions: str) -> str:
    return f"{model(model_id)}/gpu-trial-{conditions}.json"


def fitted(name: str) -> str:
    return f"{model(name)}/weights.npz"


def backbone(name: str, file: str) -> str:
    return f"{model(name)}/{file}"


def recording(recording_id: str) -> str:
    """All that comes from a recording lies here, so that erasure finds it even if it was never published."""
    return f"recordings/{recording_id}"


def index(recording_id: str) -> str:
    return f"{recording(recording_id)}/index.npz"


def chunks(recording_id: str, analysis: str) -> str:
    return f"{recording(recording_id)}/{analysis}/chunks"


def analysed(recording_id: str, analysis: str, table: str) -> str:
    return f"{recording(recording_id)}/{analysis}/{table}.parquet"


def features(recording_id: str, backbone: str) -> str:
    return analysed(recording_id, backbone, "features")


def timeline_folder(first_recording_id: str, content: str) -> str:
    return f"{recording(first_recording_id)}/timeline-{content}"


def timeline(folder: str, table: str) -> str:
    return f"{folder}/{table}.parquet"


def video(upload_id: str) -> str:
    return f"video/{upload_id}"


def block(upload_id: str, number: int) -> str:
    return f"{video(upload_id)}/{number:06}"


def still(folder: str, name: str) -> str:
    """In the folder of its recording, or of its outside case."""
    return f"{folder}/stills/{name}"


def outside_case(key: str) -> str:
    return f"outside/{key}"


UNFINISHED_TRAININGS = "trainings"


def training(key: str) -> str:
    return f"{UNFINISHED_TRAININGS}/{key}"


def study(key: str) -> str:
    """It holds cases' features, and so lies where every erasure sweeps."""
    return f"{UNFINISHED_TRAININGS}/study-{key}"
