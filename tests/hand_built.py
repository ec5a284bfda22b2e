"""Models that are written down and not fitted, so that a test can reach every kind of them."""

import numpy as np

import termsift
from termsift.modelling.narx.model import NarxModel
from termsift.modelling.training_ranges import Ranges
from termsift_tasks.models.model import Equation, Model, Noise
from termsift_tasks.terms import Factor, Function, term_name

NOISES = {
    "white": Noise(sd=0.05, white_sd=0.05),
    "coloured": Noise(autoregression=np.array([0.5, -0.2, 0.1]), sd=0.06, white_sd=0.05),
    "moving_average": Noise(moving_average=np.array([0.4]), sd=0.06, white_sd=0.05),
    "sensor": Noise(sensor_share=1.0, sd=0.05, white_sd=0.05),
    "coloured_sensor": Noise(np.empty(0), np.array([0.7]), 1.0, 0.07, 0.05),
    "both": Noise(sensor_share=0.8, sd=0.05, white_sd=0.05),
}
SMOOTH = (Function.IDENTITY, Function.TANH, Function.SIN, Function.COS)


def as_narx(equations, names, reach=1.0):
    """Its signals were trained from -reach to reach, and its coefficients are exact."""
    ranges = Ranges(*np.outer([-reach, 0, reach], np.ones(len(names))), 200)
    terms = [[term_name(term, names) for term in equation.terms] for equation in equations]
    sizes = (len(equation.terms) + len(equation.noise.moving_average) for equation in equations)
    covariances = [np.zeros((size, size)) for size in sizes]
    fitted = NarxModel(tuple(names), False, terms, Model(equations), ranges, covariances)
    return termsift.NARX._of_model({}, fitted)


def random_model(seed, noise=NOISES["white"]):
    """A stable one, with one or two outputs and inputs, dead times, products and functions."""
    rng = np.random.default_rng(seed)
    outputs, inputs = (int(count) for count in rng.integers(1, 3, 2))

    def factor(signals, function=Function.IDENTITY):
        signal = int(rng.choice(signals))
        return Factor(signal, int(rng.integers(signal < outputs, 5)), function)

    everything, equations = range(outputs + inputs), []
    for output in range(outputs):
        terms = {(Factor(output, 1),): rng.uniform(0.2, 0.5), (): rng.normal(0, 0.1)}
        terms |= {(factor([signal]),): rng.normal(0, 0.3) for signal in everything[outputs:]}
        for _ in range(3):
            term = factor(everything), factor(everything, SMOOTH[rng.integers(len(SMOOTH))])
            terms[tuple(sorted(term))] = rng.uniform(-0.08, 0.08)
        equations.append(Equation(tuple(terms), np.array([*terms.values()]), noise, 0.0, 0.3))
    return as_narx(equations, [*("y1", "y2")[:outputs], *("u1", "u2")[:inputs]])
