_base_ = [
    '../_base_/models/groupfree3d_rotated.py',
    '../_base_/datasets/sunrgbd_detection.py',
    '../_base_/schedules/groupfree3d.py',
    '../_base_/default_runtime.py',
]

# The paper trains the pre-trained blocks at 3e-5.
model = dict(init_cfg=dict(lr_mult=3e-5 / 4e-3))
