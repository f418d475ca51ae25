"""Where a stage keeps the work that it need not repeat."""

from contextlib import AbstractContextManager, nullcontext

from nextbar.core.memo import Memo, remembering
from nextbar.core.storage import text_hash
from nextbar.workspace import files


def stage_memo(stage: str) -> AbstractContextManager[Memo]:
    """That of the stage with this name in `dvc.yaml`. A change of its stamp empties it."""
    if not (stamp := files.STAMPS / stage).exists():  # Nothing says which code this is.
        return nullcontext(Memo())
    return remembering(files.MEMOS / stage, text_hash(stamp))
