PYTHON ?= python3
VENV ?= .venv
CONSTRAINTS ?= constraints.txt
LOWEST ?= build/lowest
BIN := $(VENV)/bin

.PHONY: run test quick lowest lint bench gpu gpu-wheels install

run: install
	$(BIN)/benchsys run $(ARGS)

# Hundreds of processes import benchsys: under PYTHONDONTWRITEBYTECODE each would compile it.
test: install
	$(BIN)/python -m compileall -q benchsys dashboards jobs migrations
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

quick:
	$(MAKE) test ARGS="-m 'not slow' $(ARGS)"

lowest: $(LOWEST).txt
	$(MAKE) quick run VENV=$(LOWEST) CONSTRAINTS=$<

$(LOWEST).txt: pyproject.toml tests/lowest.py
	$(PYTHON) -P tests/lowest.py $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/pip install --quiet --constraint $(CONSTRAINTS) --editable '.[peers]'
	$(BIN)/python tests/perf/main.py $(ARGS)

# A GPU host brings its own torch, and may have no network to install one.
HAS_TORCH = $(PYTHON) -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("torch"))'
gpu:
	@python=$(PYTHON); $(HAS_TORCH) || { python=$(BIN)/python; $(MAKE) -s install; } && \
		exec $$python -P tests/gpu/main.py $(ARGS)

gpu-wheels:
	$(PYTHON) -P tests/gpu/wheels.py $(ARGS)

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml $(CONSTRAINTS)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint $(CONSTRAINTS) --editable '.[dev]'
	touch $@
