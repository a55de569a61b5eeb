"""Where each object lies. Keys hold no file names, because those often hold patients' names."""


def checkpoint(model_id: str) -> str:
    return f"models/{model_id}/checkpoint.pt"


def card(model_id: str) -> str:
    return f"models/{model_id}/card.json"


def converted(model_id: str, precision: str) -> str:
    return f"models/{model_id}/openvino-{'int8' if precision == 'int8' else 'float'}.zip"


def index(recording_id: str) -> str:
    return f"recordings/{recording_id}/index.npz"


def chunks(recording_id: str, analysis: str) -> str:
    return f"recordings/{recording_id}/{analysis}/chunks"


def analysed(recording_id: str, analysis: str, table: str) -> str:
    return f"recordings/{recording_id}/{analysis}/{table}.parquet"


def timeline(timeline_key: str, table: str) -> str:
    return f"timelines/{timeline_key}/{table}.parquet"
