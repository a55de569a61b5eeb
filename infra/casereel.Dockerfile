FROM python:3.14.8-slim-trixie

WORKDIR /source
# Libraries first, so that a change to the code does not install them again.
COPY pyproject.toml ./
RUN pip install --no-cache-dir uv==0.14.0 \
    && uv pip install --system --no-cache --compile-bytecode --requirements pyproject.toml
COPY README.md LICENSE ./
COPY shared shared
COPY services services
RUN uv pip install --system --no-cache --compile-bytecode --no-deps .

# The stack runs as the user who owns its data, who has no name here. torch asks for one.
ENV HOME=/tmp USER=casereel
USER 10001:10001
WORKDIR /tmp
CMD ["casereel", "--help"]
