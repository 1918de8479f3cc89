"""How a long job speaks of itself, without knowing who listens."""


class Progress:
    """Hears everything and shows nothing. The command line overrides these methods."""

    def begin(self, label: str, total: float | None, done: float = 0.0) -> None:
        """A job of `total` units starts, `done` of them already made by an earlier attempt."""

    def update(self, done: float, detail: str) -> None:
        """`done` units are now made."""

    def end(self) -> None:
        """The job has stopped, finished or not."""

    def notice(self, message: str) -> None:
        """Something that the user may like to know."""

    def warning(self, message: str) -> None:
        """Something that bears on the result."""
