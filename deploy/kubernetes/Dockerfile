# From the repository's root: docker build -f deploy/kubernetes/Dockerfile -t YOUR_IMAGE .
FROM spark:4.0.1-scala2.13-java17-python3-ubuntu
USER root
ENV UV_PYTHON_INSTALL_DIR=/opt/python PYSPARK_PYTHON=/opt/venv/bin/python NUMBA_CACHE_DIR=/tmp/numba MPLCONFIGDIR=/tmp/matplotlib
COPY . /opt/shipcast
RUN pip install uv && uv venv --python 3.12 /opt/venv && uv pip install --python /opt/venv/bin/python --torch-backend cpu /opt/shipcast
USER spark
