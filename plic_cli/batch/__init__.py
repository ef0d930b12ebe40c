"""Run a task over whole folders, resumably, beside any number of other runs.

`walk` finds the images, `plan` says which are stale, `run` has `worker` do them here, in a `pool`
or on a `cluster`, the `ledger` decides what is kept, and `store` commits each result with its
record. A task, from `tasks/`, is all that differs between commands. Nothing loads numpy until
there is an image to read.
"""
