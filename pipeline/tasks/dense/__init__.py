"""A detector's raw maps, whatever its family. `task.py` has the record, and `form.py` the choices."""
