#!/usr/bin/env bash
# Gradescope runs this once, as root, to build its image.
set -euo pipefail
root=${AUTOGRADER_ROOT:-/autograder}
umask 022

if ! python3 -m pip --version >/dev/null 2>&1 || ! ldconfig -p | grep libseccomp >/dev/null; then
  apt-get update -qq
  apt-get install -qq -y python3-pip libseccomp2
fi
cd "$root/source"
# If the image lacks this Python, uv downloads it, to a directory that notebooks can read.
export UV_PYTHON_INSTALL_DIR=$root/python UV_NO_CACHE=1
bash scripts/uv venv --quiet --python "$(<.python-version)" "$root/venv"
bash scripts/uv pip install --quiet --python "$root/venv" --compile-bytecode \
  --constraints constraints.txt --requirements requirements.txt
# Compile the Numba kernels now, so that no submission waits for them.
"$root/venv/bin/python" -m grader.course.gradescope.run "$root" --prepare
