"""The long-running processes: `serve`, its clock and the pool of workers."""
