"""A fault in a file, raised where its name is not known."""

import json

from nextbar.core.errors import NextbarError

# Tickers that YAML would read as true, false or null.
_YAML_WORDS = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")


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


class Unopened(FileFault):
    """A file that the system would not read."""

    def __init__(self, error: OSError) -> None:
        super().__init__(f"cannot be opened ({error.strerror}). Check the path.")


def quoted(value: object) -> str:
    """A cell as a message shows it: escaped, and short however long the cell is."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:40] + "…")


def setting(column: str, role: str) -> str:
    """The line for `params.yaml` that gives a column its role."""
    plain = column.isidentifier() and column.lower() not in _YAML_WORDS
    key = column if plain else json.dumps(column[:80], ensure_ascii=False)
    return f"ingest.columns: {{{key}: {role}}}"
