# Build from the repository's root: docker build -f deploy/Dockerfile -t hitl-review .
FROM python:3.11-slim-bookworm AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY . .
RUN python -m venv /opt/hitl \
 && /opt/hitl/bin/pip install -c constraints.txt . -r deploy/requirements.txt

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --create-home hitl \
 && install -d -o hitl -g hitl -m 700 /data
COPY --from=build /opt/hitl /opt/hitl
ENV PATH=/opt/hitl/bin:$PATH PYTHONUNBUFFERED=1 HITL_DATA_DIR=/data
USER 10001:10001
# A langgraph.json that is mounted or copied here is found without a setting.
WORKDIR /project
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
  CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["hitl"]
CMD ["serve", "--host", "0.0.0.0"]
