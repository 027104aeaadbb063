# Your own frames, with the classes of the prepared set. It takes pretrain_rgbd.py's weights.
_base_ = ['3detr_sunrgbd.py']

train_dataloader = dict(dataset=dict(data_root='data/rgbd'))
val_dataloader = dict(dataset=dict(data_root='data/rgbd'))
test_dataloader = val_dataloader
