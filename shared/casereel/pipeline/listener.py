"""How long jobs tell their caller what is happening."""

from casereel.schema.errors import CasereelError


class Listener:
    """Keeps the problems and ignores the rest. An interface shows them by overriding."""

    def __init__(self) -> None:
        self.problems: list[str] = []

    def note(self, text: str) -> None:
        """Something worth knowing that is not a failure."""

    def problem(self, text: str) -> None:
        """An input failed, wholly or in part."""
        self.problems.append(text)

    def case_failed(self, text: str, cause: CasereelError) -> None:
        """Called before the catalog says so. A caller that will try again raises here."""
        self.problem(text)

    def analysed(self, frame_count: int) -> None:
        """So many more frames have been through detection, skipped ones included."""

    def begin(self, activity: str, total: float | None = None) -> None:
        """A stage starts, and the one before it is over."""

    def advance(self, amount: float) -> None:
        """So much of the stage's total is done. It may be called from any thread."""
