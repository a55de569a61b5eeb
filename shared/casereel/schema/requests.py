"""What callers ask for, on the command line and through the API alike."""

from pydantic import BaseModel, ConfigDict


class Strict(BaseModel):
    """A mistyped name is an error, not a filter that does nothing."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
