printf 'build/\n*.egg-info/\n' >>"$(git rev-parse --git-path info/exclude)" # pip's, or the tree is dirty
if [ -f requirements.txt ]; then pip install -r requirements.txt; fi
if [ -f setup.py ] || grep -qs '^\[project\]' pyproject.toml; then pip install .; fi
command -v benchsys || pip install "${BENCHSYS_REQUIREMENT:?set it at the top of this workflow}"
