FROM python:3.14-slim AS build
WORKDIR /src
COPY . .
# KubeRay needs ray[default].
ARG ALSO=
RUN python -m venv /opt/sweeplaw \
    && /opt/sweeplaw/bin/pip install --no-cache-dir --constraint constraints.txt . $ALSO

FROM python:3.14-slim
COPY --from=build /opt/sweeplaw /opt/sweeplaw
# Triton compiles its launchers when they are first used, and KubeRay probes a pod with wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev wget \
    && rm -rf /var/lib/apt/lists/*
# New volumes take their owner from these folders.
RUN useradd --uid 1000 --create-home sweeplaw \
    && install --directory --owner sweeplaw --mode 700 /var/lib/sweeplaw /var/lib/sweeplaw-data
ENV PATH=/opt/sweeplaw/bin:$PATH SWEEPLAW_HOME=/var/lib/sweeplaw SWEEPLAW_DATA=/var/lib/sweeplaw-data
USER sweeplaw
WORKDIR /home/sweeplaw
ENTRYPOINT ["sweeplaw"]
CMD ["serve", "--host", "0.0.0.0"]
