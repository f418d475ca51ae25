"""`python -m studies.stamps` writes each group's stamp, which stands for its code in the cache."""

from pathlib import Path

from nextbar.core.defaults import PACKAGE, shipped_params
from nextbar.core.storage import replacing, text_hash, write_json
from nextbar.workspace.imports import Graph, Libraries, imported_names, parse
from studies import GROUPS

FOLDER = Path(__file__).parent


def find_stamps(folder: Path = FOLDER, package: Path = PACKAGE) -> dict[str, dict[str, str]]:
    """By group: the hash of each file that it may run, and the version of each library."""
    libraries, stamps = Libraries(), {}
    # A study may ask the registries for any family or model.
    by_name = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts)
        for part in ("features", "models")
        for path in (package / part).rglob("*.py")
    }
    for group in GROUPS:
        own, _ = Graph(folder).reach({f"studies.{group}", "studies.__main__"})
        names = {name for path in own for name in imported_names(parse(path), "studies")}
        code, imported = Graph(package).reach(names | by_name)
        hashes = {
            path.relative_to(root.parent).as_posix(): text_hash(path)
            for root, paths in ((folder, own), (package, code))
            for path in paths
        }
        stamps[group] = dict(sorted((hashes | libraries.versions(imported - {"studies"})).items()))
    return stamps


if __name__ == "__main__":
    with replacing(FOLDER / "stamps") as scratch:
        # `nextbar.run` starts from the main params.yaml.
        for name, stamp in (find_stamps() | {"defaults": shipped_params()}).items():
            write_json(scratch / name, stamp)
