"""A fault in a file, raised where its name is not known."""


class FileFault(Exception):
    """A cause and its remedy. `ingest` puts the file's name in front."""

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row


def quoted(value: object) -> str:
    """A cell as a message shows it: escaped, and short however long the cell is."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:40] + "…")
