# From the repository's root: docker build -f docker/Dockerfile -t smoteopt:0.1.0 .
FROM python:3.14.8-slim-trixie

ENV PATH=/opt/smoteopt/venv/bin:$PATH \
    SMOTEOPT_CACHE=/opt/smoteopt/kernels \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0

# LightGBM's wheel links to the system's OpenMP runtime.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml README.md /opt/smoteopt/source/
COPY smoteopt_ray /opt/smoteopt/source/smoteopt_ray
# Ray's version is the `rayVersion` of the files in cluster/.
RUN python -m venv /opt/smoteopt/venv \
    && pip install --no-cache-dir ray==2.61.0 /opt/smoteopt/source
RUN useradd --create-home --uid 1000 smoteopt \
    && install -d -o smoteopt -g smoteopt /opt/smoteopt/kernels /runs
COPY jobs/*.toml /opt/smoteopt/jobs/

USER 1000
WORKDIR /home/smoteopt
# For the builder's CPU model. A node with another one compiles them again, once.
RUN python -m smoteopt_ray.distributed.warm

CMD ["smoteopt", "--help"]
