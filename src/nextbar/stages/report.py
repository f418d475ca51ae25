"""Draw the report."""

from nextbar.stages.common import files


def main() -> None:
    files.REPORT.write_text("")
    files.SUMMARY.write_text("")
