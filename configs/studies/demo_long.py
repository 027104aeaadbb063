# Has `scratch` levelled off? Twice the steps. In demo.py's work folder it reuses the pre-training.
_base_ = ['demo.py']
variants = dict(
    _delete_=True,
    scratch={**_base_.variants.scratch, 'epochs': 20},
    tuned={**_base_.variants.tuned, 'epochs': 20},
)
fractions = [0.1]
