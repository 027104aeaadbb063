_base_ = ['fewshot_cifar_fs.py']

train_dataloader = val_dataloader = test_dataloader = dict(
    dataset=dict(data_root='data/mini_imagenet', benchmark='mini_imagenet', image_size=84)
)
