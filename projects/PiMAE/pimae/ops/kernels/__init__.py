"""Families of kernels, chosen by ``pimae.ops.dispatch``.

A kernel takes checked, contiguous float32 inputs and fills its last argument. Whatever the inputs
hold, NaN included, the indices that it writes are within the cloud.
"""
