"""Which of a service's metrics moved, and whether that is trouble."""
