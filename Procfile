web: python -m bot serve --no-workers
worker: python -m bot worker
