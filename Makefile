# Every target sets up what it needs: uv in .tools, then the locked packages in .venv.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
# xdist would run the files with the fewest tests last, and those train longest.
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: setup demo test test-slow examples lint install-check platforms reproduce benchmark like-pca corpus imputation categories-and-counts speed lock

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
	$(BIN)/python -m benchmarks.paper.reproduce $(OPTIONS)

benchmark: setup speed like-pca corpus imputation categories-and-counts
	$(BIN)/python -m benchmarks.speed.instant_effort
	$(BIN)/python -m benchmarks.accuracy.efforts
	$(BIN)/python -m benchmarks.accuracy.controls
	$(BIN)/python -m benchmarks.accuracy.signal_count
	$(BIN)/python -m benchmarks.speed.hole_costs
	$(BIN)/python -m benchmarks.accuracy.screening
	$(BIN)/python -m benchmarks.accuracy.shifted_climate
	$(BIN)/python -m benchmarks.accuracy.folding
	$(BIN)/python -m benchmarks.accuracy.cycles
	$(BIN)/python -m benchmarks.accuracy.targets
	$(BIN)/python -m benchmarks.accuracy.intervals
	$(BIN)/python -m benchmarks.speed.protocols
	$(BIN)/python -m benchmarks.speed.large_data
	$(BIN)/python -m benchmarks.speed.verbs
	$(BIN)/python -m benchmarks.speed.small_tables
	bash .ci/install-chromium
	$(BIN)/python -m benchmarks.speed.report_page

MICROMAMBA ?= micromamba
# An old R comes with the reference BLAS and LAPACK, which take 15 times as long as OpenBLAS.
.drr/bin/Rscript:
	@command -v $(MICROMAMBA) >/dev/null || { echo "DRR comes from conda-forge. Install micromamba first."; exit 1; }
	$(MICROMAMBA) create --yes --quiet --prefix $(abspath .drr) --channel conda-forge r-drr
	for own in .drr/lib/R/lib/libRblas.so .drr/lib/R/lib/libRlapack.so; do \
		if [ -e $$own -a -e .drr/lib/libopenblas.so ]; then ln -sf ../../libopenblas.so $$own; fi; done

# OTHER=PYTHON compares with the dimscan of that interpreter instead, which needs no R.
corpus: setup $(if $(OTHER),,.drr/bin/Rscript)
	$(BIN)/python -m benchmarks.accuracy.corpus $(if $(OTHER),--other $(OTHER),--rscript .drr/bin/Rscript)

.missmda/bin/Rscript:
	@command -v $(MICROMAMBA) >/dev/null || { echo "missMDA comes from conda-forge. Install micromamba first."; exit 1; }
	$(MICROMAMBA) create --yes --quiet --prefix $(abspath .missmda) --channel conda-forge r-missmda

imputation: setup .missmda/bin/Rscript
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.accuracy.imputation --rscript .missmda/bin/Rscript

# These peers want versions of NumPy and pandas of their own.
.column-peers/installed:
	$(PYTHON) -m venv .column-peers
	.column-peers/bin/pip install --quiet glmpca prince pyarrow scanpy
	touch $@

categories-and-counts: setup .missmda/bin/Rscript .column-peers/installed
	$(BIN)/python -m benchmarks.accuracy.categories_and_counts
	$(BIN)/python -m benchmarks.accuracy.real_counts --peers .column-peers/bin/python
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.accuracy.mixed_tables --rscript .missmda/bin/Rscript \
		--peers .column-peers/bin/python

# The peers have an environment of their own, which keeps PyTorch out of the lock file.
.peers/installed: pyproject.toml requirements.lock benchmarks/peers/requirements.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) .peers
	$(UV) pip sync --quiet --compile-bytecode --python .peers/bin/python requirements.lock
	$(UV) pip install --quiet --python .peers/bin/python --no-deps --editable .
	.tools/bin/pip --python .peers/bin/python install --quiet -r benchmarks/peers/requirements.txt
	touch $@

# OTHER=PYTHON compares the speed with that of another dimscan instead.
like-pca: .peers/installed
	.peers/bin/python -m benchmarks.speed.like_pca $(if $(OTHER),--other $(OTHER))
	$(if $(OTHER),,.peers/bin/python -m benchmarks.accuracy.uses)
	$(if $(OTHER),,.peers/bin/python -m benchmarks.accuracy.few_rows)
	$(if $(OTHER),,.peers/bin/python -m benchmarks.accuracy.given)

speed: .peers/installed
	.peers/bin/python -m benchmarks.speed.timings $(if $(PARTS),--parts $(PARTS))

lock: $(UV)
	$(UV) pip compile --quiet --universal --generate-hashes --python-version 3.11 \
		--custom-compile-command "make lock" --extra all --group dev pyproject.toml \
		--output-file requirements.lock
