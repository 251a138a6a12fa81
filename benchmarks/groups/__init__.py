"""One group of cells a module. Each has a function `cells()`, and is found by being here.

`cells()` only lists cells and studies: data, models and peers are built when one is chosen.
"""
