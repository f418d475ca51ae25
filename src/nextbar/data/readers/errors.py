"""A fault in a file, raised where its name is not known."""

from nextbar.core.errors import NextbarError


class FileFault(Exception):
    """A cause and its remedy. Whoever knows the file's name calls `located`."""

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row

    def located(self, file: str) -> NextbarError:
        """The error for the user, with the file and row in front."""
        return NextbarError(
            f"{file}: {self}" if self.row is None else f"{file}, row {self.row}: {self}"
        )


class NoRows(FileFault):
    """A file that is sound but holds nothing, such as the download of a delisted ticker."""

    remedy = "Download or export it again, or remove it."

    def __init__(self, cause: str = "is empty") -> None:
        super().__init__(f"{cause}. {self.remedy}")
        self.cause = cause


def quoted(value: object) -> str:
    """A cell as a message shows it: escaped, and short however long the cell is."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:40] + "…")
