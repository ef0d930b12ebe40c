"""Run a task over whole folders, resumably, beside any number of other runs.

`run` drives it: `inputs/` finds the sources, `plan` says which are stale, `workers/` does those,
the `ledger` decides what becomes of their earlier results, and `store/` commits the new ones with
their records. A task, from `tasks/`, is all that differs between commands.

Nothing loads numpy until there is an image to read, so that a rerun with nothing to do is fast.
"""
