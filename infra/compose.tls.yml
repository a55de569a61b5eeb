# `make up TLS_DIR=FOLDER`: serve the hospital's network over TLS, with the folder's cert.pem and key.pem.
services:
  api:
    command: [casereel, serve, --api-only, --host, "${LOCAL_TLS_BIND:-0.0.0.0}", --port, "${PORT:-8000}",
              --tls-cert, "${LOCAL_TLS:-/tls}/cert.pem", --tls-key, "${LOCAL_TLS:-/tls}/key.pem"]
    volumes: ["${TLS_DIR:?use make up}:/tls:ro"]
    ports: !override ["${TLS_ADDRESS:-0.0.0.0}:${PORT:-8000}:${PORT:-8000}"]
    healthcheck: # the certificate names the machine, not loopback
      test: [CMD, python, -c, "import ssl, urllib.request as r; r.urlopen('https://127.0.0.1:${PORT:-8000}/readyz', context=ssl._create_unverified_context())"]
