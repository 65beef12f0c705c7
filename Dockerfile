# Grading on Windows and macOS: see docs/installation.md.
FROM python:3.14-slim

RUN apt-get update -qq \
    && apt-get install -qq -y --no-install-recommends git libseccomp2 \
    && rm -rf /var/lib/apt/lists/*

# Names of extras, separated by spaces.
ARG EXTRAS=torch
# Only root can enter /root, and the source contains the reference solutions.
COPY . /root/rl-grader
# Git for Windows may have converted the line endings. Kernels must be able to read UV_TOOL_DIR.
RUN cd /root/rl-grader \
    && sed -i 's/\r$//' .python-version scripts/install-command scripts/uv \
    && chmod +x scripts/install-command scripts/uv \
    && UV_TOOL_DIR=/opt/rl-grader UV_TOOL_BIN_DIR=/usr/local/bin UV_NO_CACHE=1 \
       scripts/install-command $EXTRAS

# A bind mount may ignore file modes, so its parent directory denies access instead.
RUN install -d -m 700 /private
WORKDIR /private/course
# Without Landlock, the grader may change this image's file modes for the user-id sandbox.
ENV GRADER_CONTAINER=1
# The secret of the built-in rubrics must outlive the container.
ENV XDG_DATA_HOME=/private/course/.grader-data
# Starting a kernel fills the Numba cache. A builder's own sandbox may prevent that.
RUN grader doctor || true

ENTRYPOINT ["grader"]
CMD ["--help"]
