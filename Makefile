PYTHON ?= python3
EXTRAS ?= dev
# On Linux without a GPU, `make run TORCH=cpu` spares torch's 2.7 GB of CUDA.
TORCH :=
TORCH_INDEX ?= $(if $(TORCH),https://download.pytorch.org/whl/$(TORCH))
LOWEST ?= $(CURDIR)/.venv-lowest
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

comma := ,
# Named for its extras, so that asking for more installs them.
TOOLS := .venv/installed-$(subst $(comma),-,$(EXTRAS))-reference
INSTALL := "$(BIN)/python" -m pip install --quiet --constraint constraints.txt --editable
PYTEST := --numprocesses auto --dist loadfile --no-loadscope-reorder --quiet
# Torch alone comes from that index. $(1) is an environment's python, $(2) its constraints.
torch = $(if $(TORCH_INDEX),"$(1)" -m pip install --quiet --no-deps --constraint "$(2)" \
	--index-url "$(TORCH_INDEX)" torch)

.PHONY: run test lowest lint bench

run: .venv/installed
	"$(BIN)/dvc" repro

test: $(TOOLS)
	"$(BIN)/pytest" $(PYTEST)

# The tests, with every `name>=version` of pyproject.toml installed at just that version.
lowest:
	$(PYTHON) -m venv "$(LOWEST)"
	grep -oE '"[A-Za-z][][A-Za-z0-9._-]*>=[0-9.]+' pyproject.toml \
		| sed -E 's/"//; s/\[.*\]//; s/>=/==/' > "$(LOWEST)/pins.txt"
	$(call torch,$(LOWEST)/bin/python,$(LOWEST)/pins.txt)
	"$(LOWEST)/bin/python" -m pip install --quiet --no-compile --constraint "$(LOWEST)/pins.txt" \
		--editable ".[$(EXTRAS)]"
	PATH="$(LOWEST)/bin:$$PATH" "$(LOWEST)/bin/pytest" $(PYTEST)

lint: $(TOOLS)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

# `make bench ONLY="welch ssa"` runs some.
bench: .venv/installed-dev-bench-reference
	"$(BIN)/python" -m benchmarks.run $(ONLY)
	"$(BIN)/python" -m studies.page

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/installed: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(call torch,$(BIN)/python,constraints.txt)
	$(INSTALL) .
	touch $@

.venv/installed-%: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(call torch,$(BIN)/python,constraints.txt)
	$(INSTALL) ".[$(subst -,$(comma),$*)]"
	touch $@ .venv/installed
