PYTHON ?= python3
EXTRAS ?= dev
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

comma := ,
# Named for its extras, so that asking for more installs them.
TOOLS := .venv/installed-$(subst $(comma),-,$(EXTRAS))
INSTALL := "$(BIN)/python" -m pip install --quiet --constraint constraints.txt --editable

.PHONY: run test lint bench

run: .venv/installed
	"$(BIN)/dvc" repro

test: $(TOOLS)
	"$(BIN)/pytest" --numprocesses auto --dist loadfile --no-loadscope-reorder --quiet

lint: $(TOOLS)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

# `make bench ONLY="welch ssa"` runs some.
bench: .venv/installed-dev-bench
	"$(BIN)/python" -m benchmarks.run $(ONLY)

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/installed: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(INSTALL) .
	touch $@

.venv/installed-%: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(INSTALL) ".[$(subst -,$(comma),$*)]"
	touch $@ .venv/installed
