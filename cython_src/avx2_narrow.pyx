# One build of the kernels; setup.py gives each its compiler flags.
include "kernels.pxi"
