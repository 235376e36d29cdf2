PYTHON ?= python3
CONFIG ?= imdb-cnn
ARGS ?=

VENV := .venv
CONSTRAINTS := constraints.txt
BIN := $(VENV)/bin
READY := $(VENV)/.installed

# make takes `seed=0,1,2` for a variable of its own, so such settings are passed on, quoted.
is_key = $(and $(filter command line,$(origin $1)),$(or $(findstring .,$1),$(filter out seed device protect suite,$1)))
KEYS := $(sort $(foreach name,$(.VARIABLES),$(if $(call is_key,$(name)),$(name))))
SETTINGS = $(foreach key,$(KEYS),'$(key)=$(subst ','\'',$(value $(key)))')

.DEFAULT_GOAL := help
.PHONY: help setup demo test test-lowest lint train attack eval reproduce bench

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z -]+:.*## / { printf "  %-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

setup: $(READY) ## Install everything into .venv

$(READY): setup.cfg $(CONSTRAINTS)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "TREATED needs Python 3.11 or later: make PYTHON=...")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint $(CONSTRAINTS) --editable '.[demo,dev]'
	touch $@

demo: $(READY) ## Train, attack and detect on real IMDb reviews
	$(BIN)/treated run demo $(SETTINGS) $(ARGS)

test: $(READY) ## Run the tests
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

test-lowest: build/lowest.txt ## Run them on the lowest versions that setup.cfg allows (Python 3.11)
	$(MAKE) test VENV=build/lowest CONSTRAINTS=$<

build/lowest.txt: setup.cfg
	mkdir -p build
	sed -nE 's/^ +([a-z0-9-]+)>=([0-9.]+).*/\1==\2/p' $< > $@

lint: $(READY) ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

train attack eval: $(READY) ## Run up to that stage: CONFIG=imdb-cnn key=value ...
	$(BIN)/treated $@ $(CONFIG) $(SETTINGS) $(ARGS)

reproduce: $(READY) ## Measure the paper's tables and the robustness table (resumes)
	$(BIN)/python -m experiments.reproduce $(ARGS)

bench: $(READY) ## Measure what the guard costs; ARGS=--all adds attacks and training
	$(BIN)/python -m experiments.bench $(ARGS)
