# The server and its workers (docs/operating.md), and the runner in a pod (docs/kubernetes.md).
ARG BASE=python:3.13-slim-bookworm

FROM $BASE AS build
WORKDIR /source
COPY . .
RUN python3 -m venv /opt/flopgate \
 && /opt/flopgate/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM $BASE
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git \
 && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --user-group --no-create-home flopgate \
 && install -d -m 700 -o flopgate -g flopgate /data
COPY --from=build /opt/flopgate /opt/flopgate
# Not on the PATH as a whole, or a job's `python` would be Flopgate's.
RUN ln -s /opt/flopgate/bin/flopgate /usr/local/bin/flopgate
ENV FLOPGATE_DATA_DIR=/data FLOPGATE_HOST=0.0.0.0
# Where GKE puts NVIDIA's driver.
ENV LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/nvidia/lib64
# Without it, GitHub's runner program would need the ICU libraries.
ENV DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["flopgate"]
CMD ["serve"]
