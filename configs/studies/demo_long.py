# Has demo.py's `scratch` levelled off? This gives it twice the steps.
_base_ = ['demo.py']
variants = dict(_delete_=True, scratch={**_base_.variants.scratch, 'epochs': 40})
seeds = [0]
