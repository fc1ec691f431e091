"""Where metrics are read from: Prometheus and CloudWatch."""
