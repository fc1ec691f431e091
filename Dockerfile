FROM python:3.11-slim AS build
RUN python -m venv /opt/gemma-sre
WORKDIR /source
# The pins come first, so that a change to the code does not install them again.
COPY requirements.txt .
RUN /opt/gemma-sre/bin/pip install --no-cache-dir --no-deps --requirement requirements.txt
COPY . .
RUN /opt/gemma-sre/bin/pip install --no-cache-dir --no-deps . && /opt/gemma-sre/bin/pip check

# AWS's plugin is the only way to hold an SSM tunnel. Every other cloud is reached through a library.
FROM python:3.11-slim AS plugin
ARG PLUGIN=https://s3.amazonaws.com/session-manager-downloads/plugin/1.2.896.0
RUN case "$(dpkg --print-architecture)" in \
      amd64) build=ubuntu_64bit sum=53f51fcc67314a4bf85888a38a3967cd41f8d0f28a60a9469a63acf935ba713e ;; \
      arm64) build=ubuntu_arm64 sum=914eeca87b18b55356c58be197080f73742b3ca60d3823f0a45670dc9056aa9c ;; \
    esac \
    && python -c 'import sys, urllib.request as r; r.urlretrieve(*sys.argv[1:])' \
      "$PLUGIN/$build/session-manager-plugin.deb" plugin.deb \
    && echo "$sum  plugin.deb" | sha256sum --check --strict \
    && dpkg-deb --extract plugin.deb /plugin

FROM python:3.11-slim
COPY --from=plugin /plugin/usr/local/sessionmanagerplugin/bin/session-manager-plugin /usr/local/bin/
RUN useradd --uid 10001 --user-group --create-home gemma
RUN session-manager-plugin --version
COPY --from=build /opt/gemma-sre /opt/gemma-sre
ENV PATH=/opt/gemma-sre/bin:$PATH PYTHONUNBUFFERED=1
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /home/gemma
EXPOSE 3000
ENTRYPOINT ["gemma-sre"]
CMD ["serve"]
