"""The task `rows`: a detector whose graph decodes its boxes, into a table of any layout."""
