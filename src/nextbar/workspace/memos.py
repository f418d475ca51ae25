"""Where a stage keeps the work that it need not repeat."""

from contextlib import AbstractContextManager

from nextbar.core.memo import Memo, remembering
from nextbar.core.storage import file_hash, fingerprint
from nextbar.workspace import files


def stage_memo(stage: str) -> AbstractContextManager[Memo]:
    """That of the stage with this name in `dvc.yaml`. A change of its stamp empties it."""
    return remembering(files.MEMOS / stage, fingerprint(file_hash(files.STAMPS / stage)))
