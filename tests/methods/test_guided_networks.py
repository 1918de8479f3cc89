"""A network follows its linear variables' surface a little beyond the training rows."""

from dataclasses import replace

import numpy as np
from helpers import problem_of

from dimscan.methods.kernel.ridge import Regression, Sample
from dimscan.methods.network.jobs import NetworkJob, Shape
from dimscan.methods.network.method import NetworkMethod
from dimscan.methods.network.trainers import ReconstructionTrainer
from dimscan.models.kernel import LinearVariables
from dimscan.numerics.arrays import squares


def surface(codes):
    return np.float32(np.hstack([codes, 0.5 * np.cos(2 * codes), 0.4 * np.sin(2.5 * codes)]))


def test_a_guided_network_rebuilds_rows_beyond_its_own(rng):
    problem = problem_of(surface(rng.uniform(-1.7, 1.7, (4500, 2))))
    wide = np.float32(rng.uniform(-3, 3, (2000, 2)))
    rows = Sample(wide, surface(wide), np.full(2000, 1 / 2000, np.float32))
    guide = LinearVariables(np.eye(6, 2), Regression(wide, wide[:150], rows).solved(1e-6))
    problem = replace(problem, pca=problem.pca._replace(axes=np.eye(6)))
    beyond = surface(rng.uniform([2, -1.5], [2.4, 1.5], (200, 2)))
    trainer, errors = ReconstructionTrainer(problem, 2), []
    for own in (None, guide):
        job = NetworkJob("network", 2, Shape(2, 32, 2), 800, guide=own)
        ((_, stored),) = trainer.fits([job], lambda *_: None)
        model = NetworkMethod.load(stored, None)
        errors.append(squares(beyond - model.decode(model.encode(beyond, 2))).mean())
    assert errors[1] < 0.3 * errors[0]
