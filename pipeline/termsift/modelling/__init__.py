"""Models of a user's own data: `select` in regression/, `NARX` in narx/ and `ODE` in ode/.

narx/ and ode/ name their files alike. `model.py` is the model, a value that can be saved and run.
`training.py` is the record of the fit that found it, and `estimator.py` is the scikit-learn face of
both. `given_data.py` checks the data that a model is applied to. The files at this level, and
control/, hold what the kinds of model share.
"""
