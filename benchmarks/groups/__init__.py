"""One group of cells a module. Each has a function `cells()`, and is found by being here.

`cells()` only lists: data, models and peers are built when a cell is chosen.
"""
