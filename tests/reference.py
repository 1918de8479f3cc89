"""The β-VAE, its gradients and Adam in plain float64 NumPy. It shares no code with the engine.

A network is a pair of lists of (inputs + 1, outputs) matrices, each with its bias in the last row.
"""

import numpy as np


def in_float64(network):
    return [[np.asarray(layer, np.float64) for layer in half] for half in network[:2]]


def sigmoid(a):
    return 1 / (1 + np.exp(-a))


def forward(layers, x):
    """The output, and what each layer took in before and after its activation."""
    trace = []
    for index, layer in enumerate(layers):
        h = np.column_stack([x * sigmoid(x) if index else x, np.ones(len(x))])
        trace.append((x, h))
        x = h @ layer
    return x, trace


def backward(layers, trace, delta):
    """The gradient of each layer, and of the input."""
    gradients = []
    for index in reversed(range(len(layers))):
        a, h = trace[index]
        gradients.insert(0, h.T @ delta)
        delta = delta @ layers[index][:-1].T
        if index:
            delta = delta * sigmoid(a) * (1 + a * (1 - sigmoid(a)))
    return gradients, delta


def encode(network, x):
    return np.split(forward(network[0], x)[0], 2, axis=1)


def decode(network, z):
    return forward(network[1], z)[0]


def objective_and_gradients(network, x, noise, beta):
    encoder, decoder = network
    head, encoder_trace = forward(encoder, x)
    mean, log_variance = np.split(head, 2, axis=1)
    sigma = np.exp(log_variance / 2)
    rebuilt, decoder_trace = forward(decoder, mean + sigma * noise)
    rate = (mean**2 + sigma**2 - 1 - log_variance) / 2
    value = (np.sum((x - rebuilt) ** 2) / 2 + beta * np.sum(rate)) / len(x)

    decoder_gradients, d_z = backward(decoder, decoder_trace, (rebuilt - x) / len(x))
    d_mean = d_z + beta * mean / len(x)
    d_log_variance = d_z * noise * sigma / 2 + beta * (sigma**2 - 1) / 2 / len(x)
    encoder_gradients, _ = backward(encoder, encoder_trace, np.hstack([d_mean, d_log_variance]))
    return value, [encoder_gradients, decoder_gradients]


def adam(network, batches, beta, rate):
    network = [[layer.copy() for layer in half] for half in network]
    layers = [*network[0], *network[1]]
    first, second = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    for step, (x, noise) in enumerate(batches, 1):
        _, (encoder, decoder) = objective_and_gradients(network, x, noise, beta)
        for layer, g, m, v in zip(layers, encoder + decoder, first, second, strict=True):
            m[:] = 0.9 * m + 0.1 * g
            v[:] = 0.999 * v + 0.001 * g**2
            layer -= rate * m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8)
    return network
