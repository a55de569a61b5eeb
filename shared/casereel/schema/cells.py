"""A sheet's cells are stored as text in one spelling. Their column's type says what that text is."""

import unicodedata
from typing import Any

TYPE_NAMES = {
    "BIGINT": "whole number",
    "DOUBLE": "number",
    "DATE": "date",
    "TIMESTAMP": "date and time",
    "BOOL": "yes or no",
    "VARCHAR": "text",
}


def typed(kind: str, text: str) -> Any:
    """Dates stay in ISO 8601, which sorts as they do."""
    match kind:
        case "BIGINT":
            return int(text)
        case "DOUBLE":
            return float(text)
        case "BOOL":
            return text == "true"
        case "TIMESTAMP" if " " not in text:
            return f"{text} 00:00:00"
    return text


def as_meant(text: str) -> str:
    """Equal for one value typed in two ways: in another letter case, with other spaces, or with a full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'").split()).removesuffix(".")
