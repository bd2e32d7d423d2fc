#!/bin/sh
# Runs ruff and mypy on the project's Python, from an environment of their own in .venv-lint.
set -eu
cd "$(dirname "$0")/.."

venv=.venv-lint
[ -x $venv/bin/pip ] || python3 -m venv $venv
$venv/bin/pip install --quiet --disable-pip-version-check --requirement scripts/lint-requirements.txt

$venv/bin/ruff check .
$venv/bin/ruff format --check .
# A script imports its neighbours, so each folder is checked as a program of its own.
git ls-files --cached --others --exclude-standard '*.py' | xargs -n 1 dirname | sort -u |
    while read -r folder; do
        $venv/bin/mypy "$folder"/*.py
    done
