"""What `correct`, `evaluate`, `measure` and `fit` do besides running a task."""
