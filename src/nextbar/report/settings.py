"""The `report` section of `params.yaml`."""

from nextbar.core.settings import Section


class ReportSettings(Section):
    title: str = "nextbar report"
