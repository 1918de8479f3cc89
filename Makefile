# Every target sets up what it needs: uv in .tools, then the locked packages in .venv.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
# xdist would run the files with the fewest tests last, and those train longest.
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: setup demo test test-slow examples lint install-check platforms reproduce benchmark corpus imputation shares speed lock

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/installed: pyproject.toml requirements.lock | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) .venv
	$(UV) pip sync --quiet --compile-bytecode --python $(BIN)/python requirements.lock
	$(UV) pip install --quiet --python $(BIN)/python --no-deps --editable .
	$(UV) pip check --quiet --python $(BIN)/python
	touch $@

setup: .venv/installed

demo: setup
	$(BIN)/dimscan demo --effort instant -o runs/demo

test: setup
	bash .ci/install-chromium
	$(PYTEST)

test-slow: setup
	$(PYTEST) -m slow

examples: setup
	$(BIN)/pytest --numprocesses 2 -m example tests/test_examples.py

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install-check: $(UV)
	UV=$(abspath $(UV)) PYTHON=$(PYTHON) bash .ci/install-check

platforms: $(UV)
	UV=$(abspath $(UV)) PYTHON=$(PYTHON) bash .ci/platforms

reproduce: setup
	$(BIN)/python benchmarks/reproduce.py $(OPTIONS)

benchmark: setup speed corpus imputation shares
	$(BIN)/python benchmarks/instant.py --release .release/.venv/bin/python
	$(BIN)/python benchmarks/efforts.py --release .release/.venv/bin/python
	$(BIN)/python benchmarks/controls.py
	$(BIN)/python benchmarks/noise.py
	$(BIN)/python benchmarks/hole_costs.py
	$(BIN)/python benchmarks/screening.py
	$(BIN)/python benchmarks/shift.py
	$(BIN)/python benchmarks/folding.py
	$(BIN)/python benchmarks/targets.py
	$(BIN)/python benchmarks/intervals.py
	$(BIN)/python benchmarks/protocols.py
	$(BIN)/python benchmarks/scale.py

# The latest release, in an environment of its own.
RELEASE := 894beb7
.release/.venv/installed:
	mkdir -p .release
	git archive $(RELEASE) | tar -x -C .release
	$(MAKE) -C .release setup

MICROMAMBA ?= micromamba
# An old R comes with the reference BLAS and LAPACK, which take 15 times as long as OpenBLAS.
.drr/bin/Rscript:
	@command -v $(MICROMAMBA) >/dev/null || { echo "DRR comes from conda-forge. Install micromamba first."; exit 1; }
	$(MICROMAMBA) create --yes --quiet --prefix $(abspath .drr) --channel conda-forge r-drr
	for own in .drr/lib/R/lib/libRblas.so .drr/lib/R/lib/libRlapack.so; do \
		if [ -e $$own -a -e .drr/lib/libopenblas.so ]; then ln -sf ../../libopenblas.so $$own; fi; done

corpus: setup .release/.venv/installed .drr/bin/Rscript
	$(BIN)/python benchmarks/corpus.py --release .release/.venv/bin/python --rscript .drr/bin/Rscript

.missmda/bin/Rscript:
	@command -v $(MICROMAMBA) >/dev/null || { echo "missMDA comes from conda-forge. Install micromamba first."; exit 1; }
	$(MICROMAMBA) create --yes --quiet --prefix $(abspath .missmda) --channel conda-forge r-missmda

imputation: setup .missmda/bin/Rscript
	OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/imputation.py --rscript .missmda/bin/Rscript

# These peers want versions of NumPy and pandas of their own.
.share-peers/installed:
	$(PYTHON) -m venv .share-peers
	.share-peers/bin/pip install --quiet glmpca prince pyarrow scanpy
	touch $@

shares: setup .missmda/bin/Rscript .share-peers/installed
	$(BIN)/python benchmarks/shares.py
	$(BIN)/python benchmarks/counts.py --peers .share-peers/bin/python
	OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/categories.py --rscript .missmda/bin/Rscript \
		--peers .share-peers/bin/python

# The peers have an environment of their own, which keeps PyTorch out of the lock file.
.peers/installed: pyproject.toml requirements.lock benchmarks/requirements.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) .peers
	$(UV) pip sync --quiet --compile-bytecode --python .peers/bin/python requirements.lock
	$(UV) pip install --quiet --python .peers/bin/python --no-deps --editable .
	.tools/bin/pip --python .peers/bin/python install --quiet -r benchmarks/requirements.txt
	touch $@

speed: .peers/installed
	.peers/bin/python benchmarks/speed.py $(if $(PARTS),--parts $(PARTS))

lock: $(UV)
	$(UV) pip compile --quiet --universal --generate-hashes --python-version 3.11 \
		--custom-compile-command "make lock" --extra all --group dev pyproject.toml \
		--output-file requirements.lock
