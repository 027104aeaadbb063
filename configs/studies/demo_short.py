# demo.py with half the steps, and with all the labels too.
_base_ = ['demo.py']
variants = dict(scratch=dict(epochs=10), paper=dict(epochs=10), tuned=dict(epochs=10))
fractions = [0.1, 1.0]
