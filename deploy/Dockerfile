# From the repository's root: docker build --file deploy/Dockerfile --tag kafka-contract-gateway:0.1.0 .
ARG PYTHON=3.11

# The full image has a compiler, for a platform on which a dependency has no wheel.
FROM python:${PYTHON} AS build
# A read-only file system cannot keep bytecode, so every start would compile it again.
ENV UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy UV_SYSTEM_CERTS=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /src
COPY requirements-build.txt requirements.txt ./
RUN python -m pip install --no-compile --target /opt/tools --constraint requirements-build.txt uv \
 && python -m venv --without-pip /opt/gateway \
 && /opt/tools/bin/uv pip install --python /opt/gateway --no-deps --requirements requirements.txt
COPY pyproject.toml README.md ./
COPY contracts/orders contracts/orders
COPY gateway gateway
RUN /opt/tools/bin/uv build --python /opt/gateway --wheel --build-constraints requirements-build.txt \
 && /opt/tools/bin/uv pip install --python /opt/gateway --no-deps dist/*.whl \
 && /opt/tools/bin/uv pip check --python /opt/gateway

FROM python:${PYTHON}-slim
COPY --from=build /opt/gateway /opt/gateway
# Nothing is written outside /tmp.
ENV PATH=/opt/gateway/bin:$PATH GATEWAY_CACHE=/tmp/gateway
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 8081
ENTRYPOINT ["gateway"]
CMD ["run", "/contracts"]
