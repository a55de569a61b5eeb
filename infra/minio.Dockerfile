# MinIO publishes no images any more. This is conda-forge's build, the one that the tests run.
FROM python:3.14.8-slim-trixie

COPY infra/fetch_programs.py /source/
RUN pip install --no-cache-dir py-rattler==0.30.2 \
    && python /source/fetch_programs.py /opt/programs minio

ENV PATH=/opt/programs/bin:$PATH
USER 10001:10001
CMD ["minio", "--version"]
