# From the repository's root: docker build --file deploy/Dockerfile --tag rolloutwatch:0.2.0 .
FROM python:3.12-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/rolloutwatch
RUN /opt/rolloutwatch/bin/pip install --no-cache-dir --constraint requirements.txt ".[stream,msk,parquet]"
RUN /opt/rolloutwatch/bin/pip uninstall --yes pip
WORKDIR /empty

FROM python:3.12-slim
COPY --from=build /opt/rolloutwatch /opt/rolloutwatch
# A new volume takes its owner from this folder.
COPY --from=build --chown=10001:10001 /empty /var/lib/rolloutwatch
ENV PATH=/opt/rolloutwatch/bin:$PATH
ENV ROLLOUTWATCH_DATA_DIR=/var/lib/rolloutwatch/store
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /tmp
EXPOSE 9847
ENTRYPOINT ["rolloutwatch"]
CMD ["--help"]
