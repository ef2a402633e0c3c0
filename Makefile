# Every target sets up .venv first. TORCH_INDEX= (empty) takes torch from pip's configured index alone.
PYTHON ?= python3
TORCH ?= torch==2.13.0
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet

.PHONY: demo test lint bench

demo: .venv/package
	$(BIN)/wgpnn demo

test: .venv/extra-test
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

bench: .venv/extra-bench
	mkdir -p .benchmarks
	$(BIN)/pytest benchmarks --benchmark-quiet --benchmark-json .benchmarks/speed.json
	$(BIN)/python benchmarks/report.py .benchmarks/speed.json --plot .benchmarks/speed.png

lint: .venv/extra-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(shell find csrc -name '*.cpp' -o -name '*.h' -o -name '*.hpp')

# Installed first, because the default Linux wheel of torch brings several GB of CUDA.
.venv/torch:
	$(PYTHON) -m venv .venv
	$(PIP) $(TORCH) $(if $(TORCH_INDEX),--extra-index-url $(TORCH_INDEX))
	touch $@

.venv/package: .venv/torch pyproject.toml CMakeLists.txt $(shell find csrc -type f)
	$(PIP) --editable .
	touch $@

# The extras are read from pyproject.toml, since installing the package again would rebuild the kernels.
.venv/extra-%: pyproject.toml | .venv/package
	$(BIN)/python -c "import tomllib; project = tomllib.load(open('$<', 'rb'))['project']; \
		print(*project['optional-dependencies']['$*'], sep='\n')" > $@.txt
	$(PIP) --requirement $@.txt
	touch $@
