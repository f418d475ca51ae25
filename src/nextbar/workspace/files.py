"""Where each artifact lies in a workspace."""

from pathlib import Path

STAGES = Path("stages")
COPIED = Path("stages/.copied.json")
PLUGINS = Path("plugins")

STAMPS = Path("data/stamps")
RAW = Path("data/raw")
POSITIONS_FILE = Path("data/positions.csv")
JOURNAL = Path("data/journal.sqlite")
BARS = Path("data/bars.parquet")
SOURCES = Path("data/sources.json")
EVENTS = Path("data/events.parquet")
READING_FINDINGS = Path("data/reading.parquet")
CLEANING_FINDINGS = Path("data/cleaning.parquet")
CLEANED = Path("data/cleaned.parquet")
LEFT_OUT = Path("data/left_out.json")
CONTEXT = Path("data/context.parquet")
PANEL = Path("data/normalized.parquet")
FEATURES = Path("data/features")
LABELS = Path("data/labels.parquet")
INPUTS = Path("data/inputs.parquet")
TRAINING = Path("data/training.parquet")
BOOKS = Path("data/books")

NORMALIZER = Path("models/normalizer.json")
LABELLER = Path("models/labeller.json")
SCHEDULE = Path("models/schedule.json")
CALIBRATIONS = Path("models/calibrations.json")
SELECTION = Path("models/selection.json")
TRAINED = Path("models/trained")
FORECASTER = Path("models/forecaster")

CHECKED = Path(".nextbar/checked.json")
LAST_TRAINING = Path(".nextbar/training.json")
LAST_AUDIT = Path(".nextbar/audit.json")
PUBLISHED = Path(".nextbar/published")
RETIRED = Path(".nextbar/retired")
MEMOS = Path(".nextbar/memos")
RESUME = Path(".nextbar/resume")

FINDINGS = Path("reports/findings.csv")
QUALITY = Path("reports/quality.csv")
FEATURE_FATES = Path("reports/selection.csv")
FORECASTS = Path("reports/forecasts.parquet")
ENSEMBLE = Path("reports/ensemble.parquet")
METRICS = Path("reports/metrics.json")
TABLES = Path("reports/tables")
PORTFOLIO = Path("reports/portfolio.parquet")
WORKBOOK = Path("reports/risk.xlsx")
DIAGNOSTICS = Path("reports/diagnostics.json")
EXPLANATIONS = Path("reports/explain")
AUDIT = Path("reports/audit.json")
REPORT = Path("reports/index.html")
SUMMARY = Path("reports/summary.md")

_OFF = "off"


def script(name: str) -> Path:
    return STAGES / f"{name}.py"


def switch_off(folder: Path) -> None:
    """DVC needs an output even from a stage that `params.yaml` has switched off."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _OFF).write_text("Switched off in params.yaml.\n", newline="\n")


def is_on(folder: Path) -> bool:
    return not (folder / _OFF).exists()
