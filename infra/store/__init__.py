"""What is kept in Redis: records, timers, queues and metrics."""
