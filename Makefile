PYTHON ?= python3
BIN := .venv/bin

# Python compiles only what it imports, once. With this set, every process would do so again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-thorough test-all test-grants test-accounts test-servers chaos bench bench-estate release-fixtures docs lint format requirements browser debian-browser

DEMO ?= flights

run: .venv/installed $(if $(filter flights catalog,$(DEMO)),.venv/installed-demo)  ## Set up, and open a demo: DEMO=flights, freight, catalog or payments
	$(BIN)/python manage.py demo $(DEMO) --open --install-servers $(if $(PORT),--port $(PORT))

test: WHICH = -m "not thorough"
test-thorough: WHICH = -m thorough
test test-thorough test-all: .venv/installed-dev browser  ## Run the quicker tests, the slowest, or both. ARGS go to pytest
	$(BIN)/python -m tests.install_servers
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(WHICH) $(ARGS)

# Roles and their memberships work differently from PostgreSQL 16 on.
CURRENT_POSTGRES ?= $(CURDIR)/.venv/postgresql
test-grants: .venv/installed-dev  ## Run the tests of grants on conda-forge's newest PostgreSQL. Needs micromamba
	test -x $(CURRENT_POSTGRES)/bin/postgres || \
		micromamba create -y -q -p $(CURRENT_POSTGRES) --override-channels -c conda-forge "postgresql>=16"
	$(CURRENT_POSTGRES)/bin/postgres --version
	PATH="$(CURRENT_POSTGRES)/bin:$$PATH" $(BIN)/python -m pytest tests/connectors/test_grants.py \
		tests/steps/test_grant_lifetime.py tests/execution/test_planned.py $(ARGS)

ACCOUNTS ?= accounts.yaml
test-accounts: .venv/installed-dev  ## Run the contract tests on your own accounts. See tests/contracts/accounts.example.yaml
	$(BIN)/python -m pytest tests/contracts --accounts=$(ACCOUNTS) $(ARGS)

# Grafana is left out, because neither Debian, conda-forge nor PyPI has it.
SERVERS ?= .servers
test-servers: .venv/installed-dev $(patsubst %,$(SERVERS)/%/installed,alertmanager-debian opensearch-3.5 airflow-2.11.2 airflow-3.3.2)  ## Test against real Alertmanager, OpenSearch and Airflow. Needs Debian and micromamba
	SPELLBOOK_TEST_SERVERS=$(abspath $(SERVERS)) $(BIN)/python -m pytest tests/real_servers $(ARGS)

# Unpacked, because installing the package would start it as a service. Debian's build
# reads its two templates only from /usr/share.
$(SERVERS)/alertmanager-debian/installed:
	mkdir -p $(@D)
	cd $(@D) && apt-get download -qq prometheus-alertmanager && dpkg --extract *.deb . && rm *.deb
	[ -d /usr/share/prometheus/alertmanager ] || \
		$$([ "$$(id -u)" = 0 ] || echo sudo) cp -r $(@D)/usr/share/prometheus /usr/share/
	touch $@

$(SERVERS)/opensearch-%/installed:
	micromamba create --yes --quiet --prefix $(abspath $(@D)) --override-channels --channel conda-forge opensearch=$*
	mkdir -p $(@D)/libexec/opensearch/plugins $(@D)/libexec/opensearch/extensions
	touch $@

$(SERVERS)/airflow-%/installed: | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python apache-airflow==$*
	touch $@

chaos: .venv/installed-demo  ## Push 1,000 cases through while everything fails. ARGS=--help lists options
	$(BIN)/python -m benchmarks.chaos $(ARGS)

bench: .venv/installed-bench  ## Measure the speed targets. ARGS=--help lists options
	$(BIN)/python -m benchmarks.speed $(ARGS)

bench-estate: .venv/installed-demo .venv/installed-bench  ## Break a dbt project, and score what is noticed and mended. ARGS=--help lists options
	$(BIN)/python -m benchmarks.estate $(ARGS)

release-fixtures: .venv/installed-dev  ## Record this version in tests/releases, as the last step of a release
	$(BIN)/python -m tests.releases

docs: .venv/installed  ## Write docs/reference from the declarations
	$(BIN)/python -m spellbook.reference

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	home=$$(mktemp -d) && trap 'rm -rf "$$home"' EXIT && \
		SPELLBOOK_HOME=$$home $(BIN)/python manage.py makemigrations --check --dry-run

format: .venv/installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# Keeps the pins that still fit. ARGS=--upgrade moves them all.
COMPILE = $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 \
	--no-annotate --custom-compile-command "make requirements" $(ARGS)
requirements: $(BIN)/uv
	$(COMPILE) --extra dev --output-file requirements-dev.txt
	$(COMPILE) --constraint requirements-dev.txt --output-file requirements.txt
	$(COMPILE) --constraint requirements-dev.txt --extra demo --output-file requirements-demo.txt
	$(COMPILE) --constraint requirements-dev.txt --group bench --output-file requirements-bench.txt

HAS_BROWSER = command -v chromium || command -v chromium-browser || command -v google-chrome
browser: .venv/installed-dev debian-browser
	@$(HAS_BROWSER) || $(BIN)/playwright install --with-deps chromium

debian-browser:
	@($(HAS_BROWSER)) >/dev/null || if grep -qsx ID=debian /etc/os-release; then \
		sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
		$$sudo apt-get update -qq && \
		$$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-liberation; \
	fi

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Spellbook needs Python 3.11 or newer. Name one: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv

# uv is many times quicker, but does not read pip's settings, which may name the only index in reach.
INSTALL = $(BIN)/uv pip install --quiet --python $(BIN)/python --requirement $< || \
	$(BIN)/python -m pip install --quiet --no-compile --requirement $<

.venv/installed: requirements.txt | $(BIN)/uv
	$(INSTALL)
	touch $@

.venv/installed-demo .venv/installed-bench: .venv/installed-%: requirements-%.txt | $(BIN)/uv
	$(INSTALL)
	touch $@

.venv/installed-dev: requirements-dev.txt | $(BIN)/uv
	$(INSTALL)
	touch $@ .venv/installed .venv/installed-demo
