# From the repository's root: docker build --file deploy/Dockerfile --tag rolloutwatch:0.1.0 .
FROM python:3.12-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/rolloutwatch
RUN /opt/rolloutwatch/bin/pip install --no-cache-dir --constraint requirements.txt ".[stream]"
RUN /opt/rolloutwatch/bin/pip uninstall --yes pip

FROM python:3.12-slim
COPY --from=build /opt/rolloutwatch /opt/rolloutwatch
ENV PATH=/opt/rolloutwatch/bin:$PATH
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /tmp
EXPOSE 9847
ENTRYPOINT ["rolloutwatch"]
CMD ["--help"]
