# demo.py with 36 labelled frames.
_base_ = ['demo.py']
variants = dict(_delete_=True, scratch=_base_.variants.scratch, tuned=_base_.variants.tuned)
fractions = [0.02]
seeds = [0, 1]
