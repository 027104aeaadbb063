# The paper's Point-MAE baseline: Base without its image branch, for the same number of steps.
_base_ = ['./base.py']

model = dict(network=dict(image=None))
