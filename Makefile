PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin

.PHONY: demo test lint install

demo: install
	$(BIN)/smoteopt search keel:yeast-2_vs_4 --backend ray

test: .venv/dev-installed
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed

# An environment without pip, or of another Python version, is replaced.
.venv/installed: pyproject.toml .python-version
	@$(PYTHON) --version 2>/dev/null | grep -qF 'Python $(PYTHON_VERSION).' || { \
	  echo "Python $(PYTHON_VERSION) is required, and '$(PYTHON)' is missing or another version."; \
	  echo "Install it with 'uv python install $(PYTHON_VERSION)', 'pyenv install $(PYTHON_VERSION)' or your package manager,"; \
	  echo "or give its path: make PYTHON=/path/to/python$(PYTHON_VERSION)"; \
	  exit 1; } >&2
	$(BIN)/python -m pip --version 2>/dev/null | grep -qF '(python $(PYTHON_VERSION))' \
	  || $(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/dev-installed: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m pip install --quiet --no-deps smote-variants  # its samplers need no TensorFlow
	touch $@
