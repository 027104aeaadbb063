_base_ = ['fewshot_cifar_fs.py']

model = dict(num_classes=60)
train_dataloader = val_dataloader = test_dataloader = dict(dataset=dict(benchmark='fc100'))
