# ObitoNet/ViTMAE (the paper's table 2).
_base_ = ['./base.py']

model = dict(
    network=dict(
        image=dict(
            name='facebook/vit-mae-base',
            architecture=dict(model_type='vit_mae'),
            mean=(0.485, 0.456, 0.406),
            std=(0.229, 0.224, 0.225),
        )
    )
)
