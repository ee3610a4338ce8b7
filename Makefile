PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
# The benchmarks need real audio: docs/benchmarks.md says which.
AUDIO ?= ../shared/audio

# Tests that need a server, a browser, a compiler or a framework, or that start many processes.
SLOW := tests/crashes tests/gpu tests/storage tests/training tests/whisper \
	tests/computing/test_manual.py tests/computing/test_stops.py \
	tests/inspection/test_report.py tests/inspection/test_show.py \
	tests/kernel/test_installation.py tests/kernel/test_instruction_sets.py \
	tests/loading/test_distributed.py tests/loading/test_workers.py \
	tests/manual/test_docstrings.py tests/manual/test_tutorial.py \
	tests/packing/test_bucket.py tests/packing/test_command.py tests/packing/test_parts.py \
	tests/packing/test_sources.py tests/transforms/test_whisper.py

.PHONY: test test-quick test-gpu lint docs demo bench clean
.PRECIOUS: $(VENV)/installed-%

test: $(VENV)/installed-test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile

test-quick: $(VENV)/installed-test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile --cases 2 $(addprefix --ignore=,$(SLOW))

test-gpu: $(VENV)/installed-test
	$(BIN)/python -m pytest tests/gpu -rs

lint: $(VENV)/installed-ci
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/make_reference.py --check

docs: $(VENV)/installed-ci
	$(BIN)/python scripts/make_reference.py

demo: $(VENV)/installed-test
	rm -rf demo
	$(BIN)/python scripts/make_demo_data.py demo/audio
	$(BIN)/wdsaudio pack demo/audio/train.txt demo/train
	$(BIN)/wdsaudio pack demo/audio/test.txt demo/test --labels-from demo/train
	OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME=$(if $(filter Darwin,$(shell uname)),lo0,lo) NCCL_SOCKET_IFNAME=lo \
		$(BIN)/torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 2 \
		scripts/train_ddp.py demo/train --eval demo/test --epochs 4 --checkpoint demo/checkpoint.pt

bench: $(VENV)/installed-bench
	# Its pins would downgrade NumPy and xxhash for every contender.
	$(BIN)/python -m pip install --quiet --no-deps mosaicml-streaming==0.13.0
	$(BIN)/python -m benchmarks.race --audio $(AUDIO)

clean:
	rm -rf demo .bench

# One stamp an extra of pyproject.toml. Installing also builds the kernel.
$(VENV)/installed-%: pyproject.toml setup.py $(wildcard wdsaudio/_kernel/*.[ch]) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
